# VoxCPM2, on vllm-omni.
version: 1
models: voxcpm2
clones: true
instruction:
  prefix: input
  template: "({})"
  free_text: true
  omit: [ref_text]  # with a transcript it continues the recording, in the recording's style
tags:
  Laughter: "[laughing]"
  Sigh: "[sigh]"
  Uhm: "[Uhm]"
  Question-ei: "[Question-ei]"
  Surprise-wa: "[Surprise-wa]"
  Dissatisfaction-hnn: "[Dissatisfaction-hnn]"
