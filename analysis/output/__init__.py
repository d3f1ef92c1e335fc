"""Numbers, tables and charts as people and other programs read them."""
