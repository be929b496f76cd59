# stepeval's own task, from the style texts and the voices of the Step-Audio-Edit benchmark.
# Each text is asked for in every label. The scores cannot be compared with the paper's.
task: step_audio_edit_style_crossed
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.step_audio_edit.crossed.load_items
audio_generation: !function stepeval_ext.suites.step_audio_edit.clone_then_edit
judge_metric: !function stepeval_ext.suites.step_audio_edit.crossed.judge_metric
dataset_kwargs:
  subset: style
  # rows: my_rows.jsonl  # your own texts (gen_text), each with the label that it suggests (task_sub)
metadata:
  version: 1
