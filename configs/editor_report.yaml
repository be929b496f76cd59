# Both benchmarks for an editor of speech: Step-Audio-Edit and Ming-Freeform-Audio-Edit.
#   lm_eval --config configs/editor_report.yaml --model_args system=my_editor.py:MyEditor
# Step-Audio-Edit also needs a first clip. If your class has no generate method, name a system
# for that and give yours as the editor: system=piper,editor=my_editor.py:MyEditor.
# For an editor that lacks a kind of edit, give --tasks. dsp changes no words and no dialect.
# An editor of general audio takes audio_edit_critique instead, with rows of your own.
tasks: [step_audio_edit, ming_edit]
model: stepeval
output_path: runs/editor_report
log_samples: true
