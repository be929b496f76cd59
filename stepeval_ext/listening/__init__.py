"""Listening tests: drawing a sample, its blind site, and scoring the answers."""
