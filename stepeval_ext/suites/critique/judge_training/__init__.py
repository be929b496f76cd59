"""Building a judge of audio edits: example pairs, LoRA training and calibration."""
