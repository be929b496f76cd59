# MiniMax's speech-2.6 models.
version: 1
service: minimax
models: speech26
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
    whisper: whisper
