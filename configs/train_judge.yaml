# A training recipe for `stepeval train`, not an lm_eval config. See docs/judges.md.
#   stepeval pairs clips.csv events.csv -o pairs
#   stepeval train configs/train_judge.yaml
pairs: pairs
output: runs/own-judge
# Your own critiques, for the second stage. With none, stepeval builds them from the pairs.
# A row has original_audio, audio_path, expected_difference and expected_commonality. It also has
# your texts: difference, commonality, effectiveness, preservation and overall. Include bad edits.
examples: none

# The figures reported for arXiv:2509.16975.
model: Qwen/Qwen2-Audio-7B-Instruct
lora_rank: 8
lora_alpha: 32
lora_dropout: 0.05
learning_rate: 1.0e-4
batch_size: 16
max_tokens: 2048 # a longer example is left out, never cut

# Our own choices, where the paper's are not known.
lora_modules: [q_proj, k_proj, v_proj, o_proj]
captioning_epochs: 1
stepwise_epochs: 3
stepwise_pairs: 400 # how many pairs become critiques
shuffle: 0.25 # how often an example gets another's caption, so that copying does not pay
validation_pairs: 100 # the most pairs for the validation loss
checkpoint_steps: 100
seed: 0
