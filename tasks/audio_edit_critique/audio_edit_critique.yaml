# General audio edits, critiqued in seven steps (after arXiv:2509.16975). See docs/benchmarks.md.
# Its rows come from the setting `manifest`.
task: audio_edit_critique
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.critique.load_items
audio_generation: !function stepeval_ext.suites.critique.edit_original
judge_metric: !function stepeval_ext.suites.critique.judge_metric
metadata:
  version: 1
