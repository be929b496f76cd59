# MiniMax, with the benchmark's eight voices cloned. Set MINIMAX_API_KEY.
# The service makes iteration 0. To edit its speech as the paper does, add
#   --model_args editor=step_audio_editx,editor_checkout=FOLDER,editor_python=ITS_PYTHON
# Published row: MiniMax (cloned). It is for emotion only, and has the paper's judge and editor.
# The row MiniMax-2.6-hd used two built-in voices, so it does not compare with this run.
tasks: [step_audio_edit]
model: stepeval
model_args:
  system: minimax
  model: speech-2.6-hd
metadata:
  protocol: iterative
output_path: runs/minimax
log_samples: true
