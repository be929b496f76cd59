# Reports give these scores apart, so the group has no average.
group: seed_tts
task:
  - seed_tts_en
  - seed_tts_zh
  - seed_tts_zh_hard
metadata:
  version: 1
