"""`stepeval audit`: how far to trust a judge."""
