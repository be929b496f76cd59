"""Whisper beside transformers' own, Qwen3-ASR with random weights, and a user's class."""

import json
import pickle
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.measures import make_measure
from stepeval_ext.measures.audibility import load_samples
from stepeval_ext.services.local_models import model_folder
from stepeval_ext.services.recognisers import at_precision, find_recogniser, require_language
from stepeval_ext.suites.common.criteria import input_clip
from tests.support import copier
from tests.support.clips import write_clip
from tests.support.commands import (
    evaluate,
    evaluate_system,
    failures,
    on_files,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.generated_benchmark import SPEECH
from tests.support.speech import CHINESE, POLITICS, RELIEF, WHISPER

EN = "seed_tts_en"
EARS = """
from words import HEARD

class Ears:
    def transcribe(self, path, lang):
        with open("calls", "a") as log:
            print(path, lang, file=log)
        return HEARD
"""


def recogniser(name):
    return find_recogniser(str(name), Path("cache"))


def transcriber(model, **options):
    spec = MeasureSpec("transcript", model, tuple(options.items()))
    return make_measure(pickle.loads(pickle.dumps(spec)))  # as a worker gets it


def written(name, samples):
    soundfile.write(name, samples, 16000, subtype="PCM_16")
    return input_clip(Path(name))


@pytest.fixture
def speech(test_data, models):
    """Two English clips, a Chinese one, and one whose second sentence crosses 30 seconds."""
    first, second, chinese = (input_clip(each.path) for each in (POLITICS, RELIEF, CHINESE))
    start = np.pad(load_samples(second), (0, 28 * 16000))[: 28 * 16000]
    return first, second, chinese, written("long.wav", np.concatenate([start, load_samples(first)]))


def test_a_batch_is_heard_as_transformers_hears_each_clip_alone(speech):
    """Stored transcripts came from transformers, so they stay valid only while this holds."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    folder = model_folder(recogniser(WHISPER))
    network = WhisperForConditionalGeneration.from_pretrained(folder)
    processor = WhisperProcessor.from_pretrained(folder)

    def alone(clip, lang):
        is_long = clip.seconds > 30
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = processor(load_samples(clip), sampling_rate=16000, return_tensors="pt", **whole)
        tokens = network.generate(
            **inputs, language=lang or None, task="transcribe", return_timestamps=is_long
        )
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    first, _, chinese, long = speech
    batch = [(first, "en"), (long, "en"), (chinese, "")]
    silent, *heard = transcriber(recogniser(WHISPER)).compute(
        [(written("silent.wav", np.zeros(16000)), "en"), *batch]
    )
    assert (silent, heard) == ("", [alone(*each) for each in batch])
    assert "big project" in heard[1]
    assert "Thatcher" in heard[1]
    assert "奇怪" in heard[2]


def test_with_fallback_a_transcript_that_repeats_is_sampled_again(speech, monkeypatch):
    from stepeval_ext.measures.networks import whisper_decoding

    first, second, *_ = speech
    whisper = transcriber(recogniser(WHISPER), decoding="fallback")
    batch = [(first, "en"), (second, "en")]
    before = whisper.compute(batch)
    assert "political stance" in before[0]

    # With a limit between the two, the longer text counts as a repetition.
    ratios = [len(text) / len(zlib.compress(text.encode())) for text in before]
    monkeypatch.setattr(whisper_decoding, "_MAX_COMPRESSION", sum(ratios) / 2)
    monkeypatch.setattr(whisper_decoding, "_TEMPERATURES", (0.0, 1.0))
    after = whisper.compute(batch)
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)
    assert whisper.compute(batch[1:]) == after[1:]


def test_whisper_in_several_files_is_read_whole_or_refused(speech):
    import torch

    from stepeval_ext.measures.networks.weights import read_folder

    source = model_folder(recogniser(WHISPER))
    shutil.copytree(source, "own", ignore=shutil.ignore_patterns("*.safetensors"))
    weights = read_folder(source)
    files = {name: name.split(".")[1] + ".bin" for name in weights}
    for file in set(files.values()):
        torch.save({n: weights[n].half() for n in weights if files[n] == file}, Path("own", file))
    index = Path("own/pytorch_model.bin.index.json")
    index.write_text(json.dumps({"weight_map": files}))
    batch = [(speech[0], "en")]
    assert "political stance" in transcriber(recogniser("own")).compute(batch)[0]
    index.write_text(json.dumps({"weight_map": {"a": "encoder.bin"}}))
    with pytest.raises(InputError, match="has no weights for decoder"):
        transcriber(recogniser("own")).compute(batch)


def test_another_precision_is_signed_and_stored_apart(monkeypatch, models):
    from stepeval_ext.measures.networks import whisper_decoding

    loads = []

    def load(folder, precision):
        loads.append(precision)
        return lambda sounds, langs: ["Hello."] * len(sounds)

    def signed(**settings):
        results = evaluate(EN, settings={"manifest": "meta.lst", "asr_model": WHISPER} | settings)
        return task_record(results).signature.metric_options["asr_model"]

    monkeypatch.setattr(whisper_decoding, "Whisper", load)
    one_row()
    names = [signed(), signed(asr_precision="float16"), signed(asr_precision="float32")]
    assert (names, loads) == ([WHISPER, f"{WHISPER}+float16", WHISPER], ["float32", "float16"])
    paraformer = recogniser("paraformer-zh")
    assert at_precision(paraformer, "float16") == paraformer


def tiny_qwen(folder):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    torch.manual_seed(0)
    words = ["<pad>", "<end>", "<a>", "<s>", "<e>", "?", "English", "Cantonese", *"abcdefghijklmn"]
    inner = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        extra_special_tokens={
            "audio_token": "<a>",
            "audio_bos_token": "<s>",
            "audio_eos_token": "<e>",
        },
    )
    template = (
        "{% for message in messages %}{% for part in message.content %}"
        "{{ '<s><a><e>' if part.type == 'audio' else part.text }}{% endfor %}{% endfor %}"
    )
    extractor = transformers.Qwen3ASRFeatureExtractor()
    transformers.Qwen3ASRProcessor(extractor, tokenizer, template).save_pretrained(folder)
    config = transformers.Qwen3ASRConfig(
        audio_config={
            "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16,
            "d_model": 16, "output_dim": 32, "downsample_hidden_size": 4, "initializer_range": 0.5,
        },
        text_config={
            "model_type": "qwen3", "vocab_size": len(words), "hidden_size": 32, "head_dim": 16,
            "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
            "num_key_value_heads": 2, "initializer_range": 0.5,
        },
        audio_token_id=2, pad_token_id=0, eos_token_id=1, initializer_range=0.5,
    )  # fmt: skip
    network = transformers.Qwen3ASRForConditionalGeneration(config)
    network.generation_config.suppress_tokens = list(range(8))
    network.save_pretrained(folder)
    return recogniser(folder)


def test_qwen_hears_a_clip_in_a_batch_as_alone_and_a_long_one_in_full(monkeypatch):
    monkeypatch.setattr("stepeval_ext.measures.transcripts._QWEN_TOKENS_PER_WINDOW", 8)
    model, sound = tiny_qwen("qwen"), load_samples(input_clip(SPEECH[0]))
    long, short = written("long.wav", np.resize(sound, 31 * 16000)), written("a.wav", sound[:9000])
    batch = [(long, "en"), (input_clip(SPEECH[1]), "yue"), (short, "")]
    qwen = transcriber(model)
    heard = qwen.compute(batch)
    assert heard == [qwen.compute([each])[0] for each in batch]
    assert [len(text.split()) for text in heard] == [16, 8, 8]
    assert heard[1] != heard[2]
    with pytest.raises(InputError, match="cannot transcribe 'uk'"):
        qwen.compute([(short, "uk")])


def whisper_with(folder, **rules):
    Path(folder).mkdir()
    Path(folder, "config.json").write_text('{"model_type": "whisper"}')
    Path(folder, "generation_config.json").write_text(json.dumps(rules))
    return recogniser(folder)


def test_a_recogniser_has_the_languages_that_it_lists(models):
    require_language(whisper_with("v3", lang_to_id={"<|yue|>": 50358}), "yue")
    require_language(LocalModel("asr_model", "not/here"), "yue")  # its download will fail
    for model, lang in ((WHISPER, "yue"), ("paraformer-zh", "ja")):
        with pytest.raises(InputError, match=f"{model} cannot transcribe '{lang}'"):
            require_language(recogniser(model), lang)


def test_a_missing_language_stops_the_run_before_any_clip_is_made():
    whisper_with("english", is_multilingual=False)
    settings = {"manifest": "sample", "asr_model": "english", "speaker_model": "resemblyzer"}
    with pytest.raises(InputError, match="knows only English, and cannot transcribe 'zh'"):
        evaluate_system(f"{EN},seed_tts_zh", f"{copier.__file__}:Copier", settings)
    assert not Path("requests.jsonl").exists()


def one_row(code=EARS):
    Path("meta.lst").write_text("a|Hello there.")
    write_clip(Path("clips/a.wav"), "a", seconds=0.5)
    Path("ears.py").write_text(code)
    Path("words.py").write_text("HEARD = 'hello there'")


def test_a_users_class_needs_no_extra_and_is_asked_again_only_after_a_change():
    def wer_and_model(results):
        return scores(results, EN)["wer"], task_record(results).signature.metric_options

    one_row()
    settings = {"manifest": "meta.lst", "asr_model": "ears.py:Ears"}
    run("lm_eval", *on_files(EN), "--metadata", json.dumps(settings), "-o", "out")
    first = wer_and_model(results_in("out"))
    assert (first[0], first[1]["asr_model"].partition("@")[0]) == (0, "ears.py:Ears")
    evaluate(EN, settings=settings)
    assert Path("calls").read_text() == f"{Path('clips/a.wav').absolute()} en\n"
    Path("words.py").write_text("HEARD = 'hello where'")
    wer, model = wer_and_model(evaluate(EN, settings=settings))
    assert (wer, model == first[1]) == (50, False)


def test_a_clip_that_the_class_fails_on_is_listed_and_not_blamed_on_the_system():
    one_row(EARS.replace("return HEARD", "return HEARD if 'a.wav' in path else 1 / 0"))
    Path("meta.lst").write_text("a|Hello there.\nb|Goodbye.")
    write_clip(Path("clips/b.wav"), "b", seconds=0.5)
    settings = {"manifest": "meta.lst", "asr_model": "ears.py:Ears", "min_coverage": 50}
    results = evaluate(EN, settings=settings)
    assert (scores(results, EN)["wer"], failures(results)) == (0, {"could not be measured": 1})
    assert "ears.py, line 8" in task_record(results).outcomes[1].failure.detail


@pytest.mark.parametrize(
    ("given", "code", "message"),
    [
        ("ears.py", EARS, "names no class"),
        ("other.py:Ears", EARS, r"asr_model=.*other\.py does not exist"),
        ("ears.py:Ear", EARS, "has no class 'Ear'.*Ears"),
        ("ears.py:Ears", "import no_such_package", "could not be imported.*no_such_package"),
        ("ears.py:Ears", "class Ears: pass", "has no method transcribe"),
        ("ears.py:Ears", f"{EARS}    def __init__(self, key): pass", "could not be loaded"),
        ("ears.py:Ears", EARS.replace("return HEARD", "return {}"), "returned dict"),
    ],
    ids=["no class", "no file", "a typo", "an import", "no method", "an argument", "not text"],
)
def test_a_class_that_cannot_work_is_explained(given, code, message):
    one_row(code)
    with pytest.raises(InputError, match=message):
        transcriber(recogniser(given)).compute([(input_clip(Path("clips/a.wav")), "en")])


def test_a_class_that_changes_during_a_run_is_not_stored_under_its_old_name():
    one_row()
    model = recogniser("ears.py:Ears")
    Path("ears.py").write_text(f"{EARS}    revision = 2\n")
    with pytest.raises(InputError, match="changed during the run"):
        transcriber(model).compute([(input_clip(Path("clips/a.wav")), "en")])
