# Qwen3-TTS VoiceDesign. The instruction describes the voice, so give voice=default.
version: 1
models: qwen3tts.*voicedesign
clones: false
fields: {task_type: VoiceDesign}
instruction:
  field: instructions
  free_text: true
  sentence: {en: "Make your voice sound {}.", zh: "用{}的语气说。"}
