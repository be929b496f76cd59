"""`stepeval pairs`: pairs of clips with a known edit, mixed from captioned recordings."""
