# A free run on a CPU, with real speech and the real English rows. It needs the extra `piper`.
# Its voice is English, and its editor and judge are the trial's, so do not compare its scores.
tasks: [step_audio_edit_emotion]
model: stepeval
model_args:
  system: piper
  voice: en_US-ljspeech-medium
  editor: dsp
metadata:
  judge: acoustic
  lang: en
limit: 40
output_path: runs/piper
log_samples: true
