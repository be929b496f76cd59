# Seed-TTS in Chinese (Anastassiou et al., arXiv:2406.02430): zh/meta.lst in data_dir.
task: seed_tts_zh
class: !function stepeval_ext.harness.task.AudioTask
items: !function stepeval_ext.suites.seed_tts.load_items
audio_generation: !function stepeval_ext.suites.seed_tts.clone
judge_metric: !function stepeval_ext.suites.seed_tts.judge_metric
dataset_kwargs:
  lang: zh
metadata:
  version: 1
