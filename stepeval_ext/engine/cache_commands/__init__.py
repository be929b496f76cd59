"""`stepeval cache`: listing, pruning, exporting and importing what `cache_dir` holds."""
