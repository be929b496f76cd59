# ElevenLabs, with the benchmark's eight voices cloned. Set ELEVENLABS_API_KEY.
# The service makes iteration 0. To edit its speech as the paper does, add
#   --model_args editor=step_audio_editx,editor_checkout=FOLDER,editor_python=ITS_PYTHON
# Published row: none. The paper did not clone with ElevenLabs: its row ElevenLabs-v2 used two
# built-in voices, one male and one female.
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: elevenlabs
  model: eleven_multilingual_v2
metadata:
  protocol: iterative
output_path: runs/elevenlabs
log_samples: true
