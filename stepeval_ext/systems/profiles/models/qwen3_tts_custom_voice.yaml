# Qwen3-TTS 1.7B CustomVoice, with preset voices such as vivian and ryan.
version: 1
models: qwen3tts(?!.*06b).*customvoice
clones: false
instruction:
  field: instructions
  free_text: true
  sentence: {en: "Make your voice sound {}.", zh: "用{}的语气说。"}
