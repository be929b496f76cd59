"""`stepeval audit`: how reliable a judge is."""
