# Gemini's speech model, with a preset voice. Set GEMINI_API_KEY.
# The service makes iteration 0. To edit its speech as the paper does, add
#   --model_args editor=step_audio_editx,editor_checkout=FOLDER,editor_python=ITS_PYTHON
# Published row: none. The paper did not test this service.
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: gemini_tts
  model: gemini-3.8-flash-tts
  voice: Kore
metadata:
  protocol: iterative
output_path: runs/gemini_tts
log_samples: true
