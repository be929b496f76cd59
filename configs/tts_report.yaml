# Every benchmark that applies to a TTS model. `estimate` gives the cost, and spends nothing.
#   stepeval estimate --config configs/tts_report.yaml --model_args system=my_system.py:MySystem
#   lm_eval --config configs/tts_report.yaml --model_args system=my_system.py:MySystem
# Seed-TTS's test set cannot be downloaded. Unpack it, and add --metadata seed_tts.data_dir=FOLDER.
# For a model that clones no voice, takes no instruction or lacks a language, give --tasks.
# Then: stepeval table runs/tts_report --format latex --paper
tasks:
  - step_audio_edit
  - instruct_tts_eval_en
  - instruct_tts_eval_zh
  - emergent_tts
  - seed_tts
  - minimax_multilingual
  - cv3
model: stepeval
metadata:
  step_audio_edit.protocol: instructed
  add_metrics: [dnsmos, utmos]
output_path: runs/tts_report
log_samples: true
