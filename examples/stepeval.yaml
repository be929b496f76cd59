# What github-workflow.yml runs. Try it first with: lm_eval --config stepeval.yaml
tasks: [step_audio_edit_emotion]
model: stepeval
# Your system: clips, a class or a service.
model_args:
  system: files
  path: gen_audio
  # A class or server that gives different audio each time needs this. Change it with the model.
  # revision: v1
# Any setting, such as protocol, or TASK.manifest for a task that needs one.
metadata:
  # Name the judge, since a baseline compares only with runs under the same one.
  judge_model: gemini-3.8-flash
  # A run stops, and passes, once its drop is shown to be under this. Default: 5 for accuracy.
  # margin: 3
