"""Data sets: finding them, decoding them once, and feeding them to a trial."""
