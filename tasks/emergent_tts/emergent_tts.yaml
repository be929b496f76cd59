# EmergentTTS-Eval (Manku et al., arXiv:2505.23009). protocol=instructed is its strong prompting.
task: emergent_tts
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.emergent_tts.load_items
audio_generation: !function stepeval_ext.suites.emergent_tts.read_aloud
judge_metric: !function stepeval_ext.suites.emergent_tts.judge_metric
metadata:
  version: 1
