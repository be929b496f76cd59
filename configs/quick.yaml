# A short run: 80 rows of each task at every iteration, 800 judge calls. That is at least one row
# of each speaker and label. A later full run with the same judge reuses these verdicts.
#   lm_eval --config configs/quick.yaml --model_args path=YOUR_CLIPS
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: files
  path: gen_audio
limit: 80
output_path: runs/quick
log_samples: true
