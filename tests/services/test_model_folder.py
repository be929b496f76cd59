from fnmatch import fnmatch
from pathlib import Path

import pytest

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.services.local_models import model_folder


@pytest.mark.parametrize("weights", [["model.safetensors", "pytorch_model.bin"], ["model.pt"]])
def test_one_form_of_the_weights_is_downloaded_and_then_used_offline(monkeypatch, weights):
    folder, downloads = Path("snapshot"), []

    def snapshot_download(repository, allow_patterns, local_files_only, **options):
        if not local_files_only:
            downloads.append(repository)
            folder.mkdir(exist_ok=True)
            for name in ["config.json", *weights]:
                if any(fnmatch(name, pattern) for pattern in allow_patterns):
                    (folder / name).touch()
        if not folder.exists():
            raise FileNotFoundError
        return str(folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    model = LocalModel("asr_model", "some/model")
    assert {file.name for file in model_folder(model).iterdir()} == {"config.json", weights[0]}
    downloads.clear()
    assert (model_folder(model), downloads) == (folder, [])
