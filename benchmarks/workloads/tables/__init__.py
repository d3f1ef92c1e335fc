"""Tables: reading, checking, encoding and feeding them. Reading one imports no torch."""
