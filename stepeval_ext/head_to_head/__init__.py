"""Two runs against each other: a judge hears both clips of a row, and says which is better."""
