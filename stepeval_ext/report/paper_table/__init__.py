"""`stepeval table`: one table for a paper, with a row for each system."""
