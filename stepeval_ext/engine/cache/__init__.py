"""What `cache_dir` holds: the store, the clips with their index, and the locks."""
