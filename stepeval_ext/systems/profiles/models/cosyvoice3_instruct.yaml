# CosyVoice 3 in its makers' instruct mode, which sglang-omni has and vllm-omni lacks.
version: 1
clones: true
instruction:
  field: instructions
  omit: [ref_text]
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
