"""How well an original survives an edit, from the two signals alone."""
