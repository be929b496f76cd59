# The scores are on different scales, so the group has no average.
group: ming_edit
task:
  - ming_edit_deletion
  - ming_edit_insertion
  - ming_edit_substitution
  - ming_edit_speed
  - ming_edit_volume
  - ming_edit_pitch
  - ming_edit_emotion
  - ming_edit_dialect
metadata:
  version: 1
