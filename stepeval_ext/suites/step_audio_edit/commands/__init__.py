"""`stepeval judge` and `stepeval score`, which replace the benchmark's own scripts."""
