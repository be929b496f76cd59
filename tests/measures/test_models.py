"""Small random models of real architectures, and how a model is found."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import find_model, model_folder
from stepeval_ext.suites.common.criteria import input_clip
from tests.support.generated_benchmark import SPEECH


def measure(kind, model):
    return make_measure(MeasureSpec(kind, find_model("the_model", str(model), Path("cache"))))


def written(name, samples):
    soundfile.write(name, samples, 16000, subtype="PCM_16")
    return input_clip(Path(name))


def tiny(architecture, folder, half=False):
    """The real architecture, with random weights."""
    import transformers

    config = transformers.WavLMConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32,
        conv_dim=(16,) * 7, num_conv_pos_embedding_groups=2, tdnn_dim=(16,) * 5, vocab_size=5,
    )  # fmt: skip
    network = getattr(transformers, architecture)(config)
    (network.half() if half else network).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("half", [False, True])
def test_an_x_vector_model_in_a_folder_gives_a_cosine_and_none_for_silence(half):
    first, second = input_clip(SPEECH[0]), input_clip(SPEECH[1])
    similarity = measure("voice_similarity", tiny("WavLMForXVector", "xvector", half))
    same, other, silent = similarity.compute(
        [(first, first), (second, first), (written("silent.wav", np.zeros(32000)), first)]
    )
    assert (same, silent) == (pytest.approx(1), None)
    assert other < same


def test_a_model_without_the_weights_for_its_job_is_refused():
    clip = input_clip(SPEECH[0])
    with pytest.raises(InputError, match=r"the_model=.* has no weights for"):
        measure("voice_similarity", tiny("WavLMModel", "bare")).compute([(clip, clip)])


@pytest.mark.parametrize("half", [False, True])
def test_a_ctc_model_transcribes_too(half):
    from transformers import Wav2Vec2CTCTokenizer

    folder = tiny("WavLMForCTC", "ctc", half)
    Path("vocab.json").write_text('{"<pad>": 0, "A": 1, "B": 2, "C": 3, "|": 4}')
    Wav2Vec2CTCTokenizer("vocab.json").save_pretrained(folder)
    (transcripts,) = measure("transcript", folder).compute([(input_clip(SPEECH[0]), "en")])
    assert transcripts
    assert set(transcripts) <= set("ABC ")


def test_a_folder_is_signed_by_its_content_and_not_its_place():
    Path("a").mkdir()
    Path("a/model.safetensors").write_bytes(b"step 100")
    shutil.copytree("a", "b")
    names = [find_model("asr_model", folder, Path("cache")).name for folder in "ab"]
    Path("a/model.safetensors").write_bytes(b"step 200")
    os.utime("a/model.safetensors", (1e9, 1e9))
    assert names[0] == names[1] != find_model("asr_model", "a", Path("cache")).name


def test_a_model_that_cannot_be_had_says_how_to_get_it(models):
    with pytest.raises(InputError, match="neither a folder nor a name"):
        find_model("asr_model", "./no/such/folder", Path("cache"))
    with pytest.raises(IncompleteError, match=r"asr_model=no/model.*stepeval fetch"):
        model_folder(find_model("asr_model", "no/model", Path("cache")))
