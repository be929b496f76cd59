# The two tasks have different levels of chance, so this group does not average them.
group: step_audio_edit_crossed
task:
  - step_audio_edit_emotion_crossed
  - step_audio_edit_style_crossed
metadata:
  version: 1
