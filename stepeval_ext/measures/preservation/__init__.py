"""How much of the original an edit preserves, measured from the two signals only."""
