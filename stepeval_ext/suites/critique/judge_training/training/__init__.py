"""`stepeval train`: the two-stage LoRA recipe for a judge of audio edits (arXiv:2509.16975)."""
