# Fish Audio S2, on vllm-omni or sglang-omni.
version: 1
models: fish(audio|speech)?s2|s2pro
clones: true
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
