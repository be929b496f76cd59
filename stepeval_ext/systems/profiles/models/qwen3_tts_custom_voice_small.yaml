# Qwen3-TTS 0.6B CustomVoice. The servers pass an instruction on, but its makers' code drops it.
version: 1
models: qwen3tts.*06b.*customvoice
clones: false
