# MiniMax's speech-2.8 models.
version: 1
service: minimax
models: speech28
clones: true
instruction:
  field: voice_setting.emotion
  labels:
    happy: happy
    sad: sad
    angry: angry
    fear: fearful
    fearful: fearful
    disgusted: disgusted
    surprised: surprised
    calm: calm
tags:
  Breathing: (breath)
  Laughter: (laughs)
  Sigh: (sighs)
  Uhm: (emm)
