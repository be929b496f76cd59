"""Runs an `Evaluation`: generates clips, measures and judges them, and records the scores."""
