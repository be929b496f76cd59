# Dollars for a million tokens, at the standard tier. To change or add a model, write a file of this
# form and name it in the setting `prices`.
#
#   input, output             text tokens; thinking counts as output
#   audio                     audio input tokens, if they cost more than text
#   audio_tokens_per_second   for estimates only (default 32)
#   output_tokens             for estimates only, until the store has answers to go by (default 540)
#   from                      in a list of prices, the day on which one takes effect
#
# Speech services charge by plan, so none is listed. Give yours as
#   speech: {MODEL: {characters: DOLLARS_FOR_A_MILLION, clone: DOLLARS_FOR_A_VOICE}}
#
# The figures are those of litellm 1.114's table.
as_of: 2026-12-25
models:
  gemini-2.5-pro: {input: 1.25, output: 10}
  gemini-3.8-flash:
    - {input: 0.75, output: 3.75}
    - {input: 1.5, output: 7.5, from: 2027-01-01}  # reported by third parties
  gemini-4-hydrogen: {input: 1.5, output: 7.5}
  gemini-4-neon: {input: 3, output: 15}
  gemini-4-argon: {input: 4, output: 20}
  gemini-4-carbon: {input: 4, output: 20}
  gpt-audio-1.5: {input: 2.5, audio: 32, output: 10, audio_tokens_per_second: 10, output_tokens: 20}
  gpt-audio-mini: {input: 0.6, audio: 10, output: 2.4, audio_tokens_per_second: 10, output_tokens: 20}
