# The paper's evaluation: all 8,800 rows at every iteration, 27,200 judge calls.
#   lm_eval --config configs/paper.yaml --model_args path=YOUR_CLIPS
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: files
  path: gen_audio
metadata:
  # The paper's judge was retired on 2026-12-01, so the run stops unless its verdicts are stored
  # or your service still has that model. For the current judge, add
  #   --metadata judge_model=gemini-3.8-flash
  judge_model: gemini-2.5-pro
  protocol: iterative
output_path: runs/paper
log_samples: true
