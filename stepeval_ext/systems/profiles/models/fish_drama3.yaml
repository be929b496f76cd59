# Fish Audio Drama 3, on sglang-omni.
version: 1
models: drama3
clones: true
omit: [seed, language]
instruction:
  prefix: input
  template: "[{}] "
  free_text: true
  labels: {whisper: whisper}
tags:
  Breathing: "[inhale]"
  Laughter: "[laughing]"
  Sigh: "[sigh]"
  # A tag is free text. These descriptions are ours.
  Uhm: "[hesitant uhm]"
  Confirmation-en: "[agreeing mm-hmm]"
  Question-ei: "[questioning eh]"
  Surprise-ah: "[surprised ah]"
  Surprise-oh: "[surprised oh]"
  Surprise-wa: "[surprised wow]"
  Dissatisfaction-hnn: "[displeased hmph]"
