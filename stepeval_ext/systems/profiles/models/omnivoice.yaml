# OmniVoice, on vllm-omni. It has a closed vocabulary, with no emotions.
version: 1
models: omnivoice
clones: true
instruction:
  field: instructions
  labels:
    child: {en: child, zh: 儿童}
    older: {en: elderly, zh: 老年}
    whisper: {en: whisper, zh: 耳语}
tags:
  Laughter: "[laughter]"
  Sigh: "[sigh]"
  Confirmation-en: "[confirmation-en]"
  Question-ei: "[question-ei]"
  Surprise-ah: "[surprise-ah]"
  Surprise-oh: "[surprise-oh]"
  Surprise-wa: "[surprise-wa]"
  Dissatisfaction-hnn: "[dissatisfaction-hnn]"
