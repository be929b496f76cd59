# MiniMax's multilingual test set (Zhang et al., arXiv:2505.07916): 24 languages of 100 rows.
task: minimax_multilingual
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.minimax.load_items
audio_generation: !function stepeval_ext.suites.minimax.clone
judge_metric: !function stepeval_ext.suites.minimax.judge_metric
metadata:
  version: 1
