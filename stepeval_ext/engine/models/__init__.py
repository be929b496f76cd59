"""Runs the models of measures and local judges: in this process, or in workers."""
