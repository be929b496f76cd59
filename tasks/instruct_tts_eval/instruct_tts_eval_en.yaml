# InstructTTSEval in English (Huang et al., arXiv:2506.16381).
task: instruct_tts_eval_en
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.instruct_tts_eval.load_items
audio_generation: !function stepeval_ext.suites.instruct_tts_eval.from_instruction
judge_metric: !function stepeval_ext.suites.instruct_tts_eval.judge_metric
dataset_kwargs:
  lang: en
metadata:
  version: 1
