"""Tables: reading, checking, encoding and feeding them."""
