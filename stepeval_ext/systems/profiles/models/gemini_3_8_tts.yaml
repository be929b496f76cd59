# Gemini 3.8's speech models.
version: 1
service: gemini_tts
models: gemini38.*tts
clones: false
instruction:
  field: instructions  # sent as the part's style
  free_text: true
  language: en
tags:
  Breathing: <breath>
  Laughter: <laugh>
  Sigh: <sigh>
