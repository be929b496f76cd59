# CosyVoice 3, on vllm-omni or sglang-omni. vllm-omni does not read `instructions` and requires
# the transcript, so the instruction goes before that.
version: 1
models: cosyvoice3(?!00m)
clones: true
instruction:
  prefix: ref_text
  template: "You are a helpful assistant. {}<|endofprompt|>"
  free_text: true
  # Its makers list instructions for emotions in Chinese only, whatever the language of the text.
  labels:
    happy: 请非常开心地说一句话。
    sad: 请非常伤心地说一句话。
    angry: 请非常生气地说一句话。
    fear: 请非常害怕地说一句话。
    surprised: 请非常惊讶地说一句话。
  sentence: {en: "Please make your voice sound {}.", zh: "请用{}的语气说一句话。"}
tags:
  Breathing: "[breath]"
  Laughter: "[laughter]"
  Sigh: "[sigh]"
  Uhm: "[mn]"  # the nearest that it has
