"""Reading the judged JSONL files of `stepeval judge` and of the benchmark's own script."""
