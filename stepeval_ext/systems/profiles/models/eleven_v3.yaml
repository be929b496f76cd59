# ElevenLabs' v3 and v4 models.
version: 1
service: elevenlabs
models: elevenv[34]
clones: true
instruction:
  prefix: input
  template: "[{}] "
  free_text: true
  language: en
  labels: {whisper: whispers}
tags:
  Breathing: "[exhales]"
  Laughter: "[laughs]"
  Sigh: "[sighs]"
  # A tag is free text. These descriptions are ours.
  Uhm: "[hesitant uhm]"
  Confirmation-en: "[agreeing mm-hmm]"
  Question-ei: "[questioning eh]"
  Surprise-ah: "[surprised ah]"
  Surprise-oh: "[surprised oh]"
  Surprise-wa: "[surprised wow]"
  Dissatisfaction-hnn: "[displeased hmph]"
