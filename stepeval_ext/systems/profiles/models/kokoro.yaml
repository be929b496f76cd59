# Kokoro, on Kokoro-FastAPI or speaches. Both ignore a recording and an instruction.
version: 1
models: kokoro
clones: false
