# A server with OpenAI's speech route, here vllm-omni, which clones each row's voice. For yours, add
#   --model_args base_url=http://HOST:PORT/v1,model=NAME
# and voice=NAME if it has only presets. Set OPENAI_API_KEY if it needs a key.
# The service makes iteration 0. To edit its speech as the paper does, add
#   --model_args editor=step_audio_editx,editor_checkout=FOLDER,editor_python=ITS_PYTHON
# Published row: none. The row GPT-4o-mini-TTS is of OpenAI's own model, with the end date 2027-01-06.
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: openai
  base_url: http://localhost:8000/v1
  model: Qwen/Qwen3-TTS-12Hz-1.7B-Base
metadata:
  protocol: iterative
output_path: runs/openai
log_samples: true
