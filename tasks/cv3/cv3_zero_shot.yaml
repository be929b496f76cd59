# CV3-Eval (Du et al., arXiv:2505.17589): voice cloning in nine languages.
task: cv3_zero_shot
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.cv3.load_items
audio_generation: !function stepeval_ext.suites.cv3.clone
judge_metric: !function stepeval_ext.suites.cv3.judge_metric
dataset_kwargs:
  subset: zero_shot
metadata:
  version: 1
