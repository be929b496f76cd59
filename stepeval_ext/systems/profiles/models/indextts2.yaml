# IndexTTS 2, on vllm-omni. Not 2.5, which needs a language with each request.
version: 1
models: indextts2(?!5)
clones: true
instruction:
  field: extra_params.emo_vector
  labels:  # 0.8 is the weight in its makers' example
    happy: [0.8, 0, 0, 0, 0, 0, 0, 0]
    angry: [0, 0.8, 0, 0, 0, 0, 0, 0]
    sad: [0, 0, 0.8, 0, 0, 0, 0, 0]
    fear: [0, 0, 0, 0.8, 0, 0, 0, 0]
    disgusted: [0, 0, 0, 0, 0.8, 0, 0, 0]
    melancholic: [0, 0, 0, 0, 0, 0.8, 0, 0]
    surprised: [0, 0, 0, 0, 0, 0, 0.8, 0]
    calm: [0, 0, 0, 0, 0, 0, 0, 0.8]
