"""Tables: reading, checking, encoding and batching them. Reading one imports no torch."""
