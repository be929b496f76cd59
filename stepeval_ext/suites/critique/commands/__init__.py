"""`stepeval pairs`, `train` and `calibrate`, which build a judge of audio edits."""
