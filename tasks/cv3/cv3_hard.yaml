# CV3-Eval (Du et al., arXiv:2505.17589): hard texts in Chinese and English.
task: cv3_hard
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.cv3.load_items
audio_generation: !function stepeval_ext.suites.cv3.clone
judge_metric: !function stepeval_ext.suites.cv3.judge_metric
dataset_kwargs:
  subset: hard
metadata:
  version: 1
