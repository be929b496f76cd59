# Reports give these scores apart, so the group has no average.
group: cv3
task:
  - cv3_zero_shot
  - cv3_hard
  - cv3_cross_lingual
  - cv3_emotion
metadata:
  version: 1
