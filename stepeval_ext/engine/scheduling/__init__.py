"""When each call to a service starts, is tried again, or stops the run."""
