# Step-Audio-EditX, from a clone of github.com/stepfun-ai/Step-Audio-EditX in this folder.
#   lm_eval --config configs/step_audio_editx.yaml --model_args python=ITS_PYTHON,devices=0:1:2:3
# Its two models are downloaded, unless models= names the folder that holds them.
# Published row: Step-Audio-EditX. That is with the weights of 2025-11-28 and the paper's judge.
# Newer weights have the same name on the hub, and their row is Step-Audio-EditX (2026-01-29).
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: step_audio_editx
  checkout: Step-Audio-EditX
output_path: runs/step_audio_editx
log_samples: true
