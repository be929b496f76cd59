# Every benchmark that applies to a TTS model. It needs the extras `measures` and `funasr`.
#   stepeval estimate --config configs/tts_report.yaml --model_args system=my_system.py:MySystem
#   lm_eval --config configs/tts_report.yaml --model_args system=my_system.py:MySystem
