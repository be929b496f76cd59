"""Download the small public models that the tests use. The tests themselves run offline."""

from huggingface_hub import snapshot_download

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.services.local_models import model_folder

MODELS = {
    "rhasspy/piper-voices": ["en/en_US/ljspeech/medium/*.onnx*"],
    "distilbert/distilgpt2": ["*.json", "*.txt", "model.safetensors"],
}
MEASURING = (
    "openai/whisper-tiny",
    "facebook/audiobox-aesthetics",
    "sentence-transformers/all-MiniLM-L6-v2",
)

for name, files in MODELS.items():
    snapshot_download(name, allow_patterns=files)
for name in MEASURING:
    model_folder(LocalModel("a test's model", name))
