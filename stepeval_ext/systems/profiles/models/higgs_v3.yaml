# Higgs Audio v3, on vllm-omni or sglang-omni.
version: 1
models: higgs(audiov|ttsv?)3
clones: true
instruction:
  prefix: input
  template: "<|{}|>"
  labels:
    happy: "emotion:elation"
    sad: "emotion:sadness"
    angry: "emotion:anger"
    fear: "emotion:fear"
    surprised: "emotion:surprise"
    disgusted: "emotion:disgust"
    whisper: "style:whispering"
tags:  # each token needs its sound written after it
  Laughter: {en: "<|sfx:laughter|>Haha", zh: "<|sfx:laughter|>哈哈"}
  Sigh: {en: "<|sfx:sigh|>Ahh", zh: "<|sfx:sigh|>唉"}
