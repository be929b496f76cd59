# Ming-Freeform-Audio-Edit (arXiv:2511.05516): replacing words.
task: ming_edit_substitution
tag: ming_edit_words
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.ming_edit.load_items
audio_generation: !function stepeval_ext.suites.ming_edit.edit_original
judge_metric: !function stepeval_ext.suites.ming_edit.judge_metric
dataset_kwargs:
  kind: substitution
metadata:
  version: 1
