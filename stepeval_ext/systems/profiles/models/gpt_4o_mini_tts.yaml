# OpenAI's speech model. It has no documented tags.
version: 1
service: openai
models: gpt4ominitts
clones: false
instruction:
  field: instructions
  free_text: true
  sentence: {en: "Make your voice sound {}.", zh: "用{}的语气说。"}
