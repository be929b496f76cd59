# Qwen3-TTS Base. The servers pass an instruction on, but its makers list no such control.
version: 1
models: qwen3tts(?!.*(customvoice|voicedesign)).*base
clones: true
