"""`stepeval pairs`: edits whose truth is known, mixed from captioned recordings."""
