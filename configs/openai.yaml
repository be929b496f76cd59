# OpenAI's speech route. Set OPENAI_API_KEY. For a server that clones, such as vllm-omni, add
#   --model_args base_url=http://HOST:PORT/v1,model=NAME,voice=none
# The service makes iteration 0. To edit its speech as the paper does, add
#   --model_args editor=step_audio_editx,editor_checkout=FOLDER,editor_python=ITS_PYTHON
# Published row: none. The row GPT-4o-mini-TTS has this model, but it used two built-in voices, one
# male and one female, and this run uses one.
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: openai
  model: gpt-4o-mini-tts
  voice: coral
metadata:
  protocol: iterative
output_path: runs/openai
log_samples: true
