"""Seed-TTS (Anastassiou et al., arXiv:2406.02430): whether a cloned voice says its text.

These three functions are what its YAML files name.
"""

from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import ItemSet, plain_request
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.tasks import GenerationProtocol, TaskContext
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.manifests import OneClip, own_manifest
from stepeval_ext.suites.seed_tts.settings import SeedTtsSettings
from stepeval_ext.suites.seed_tts.utterances import LANGUAGES, read_utterances

__all__ = ["clone", "judge_metric", "load_items"]

_SAMPLES = Path(__file__).with_name("sample")
_PAPERS_VERIFIER = "wavlm_large_finetune.pth"


def load_items(context: TaskContext) -> ItemSet:
    lang = _language(context)
    with own_manifest(context, _SAMPLES / f"{lang}.lst") as path:
        return ItemSet(read_utterances(path, lang), subset_names=(lang, context.name))


def clone(context: TaskContext) -> GenerationProtocol:
    return OneClip(plain_request)


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = SeedTtsSettings.of(context.settings)
    papers_asr = criteria.recogniser_of_seed_tts(_language(context))
    asr = criteria.chosen_model(settings, "asr_model", papers_asr)
    speaker = criteria.chosen_model(settings, "speaker_model", criteria.WAVLM_VERIFIER)
    uses = [(criteria.WER.name, asr, papers_asr)]
    if any(item.voice_audio for item in item_set.items):
        uses.append((criteria.VOICE_SIMILARITY.name, speaker, _PAPERS_VERIFIER))
    criteria.note_other_models(context, *uses)
    return Scorecard(
        (criteria.WerCriterion(asr).criterion(), criteria.voice_criterion(speaker)),
        headline=tuple(metric for metric, _, _ in uses),
        prompt_digest="none",
        options={"asr_model": asr.name, "speaker_model": speaker.name},
    )


def _language(context: TaskContext) -> str:
    if context.options.keys() != {"lang"} or context.options["lang"] not in tuple(LANGUAGES):
        raise InputError(
            f"{context.yaml_path or context.name}: dataset_kwargs must hold just lang, as "
            f"{' or '.join(LANGUAGES)}. Settings, such as manifest, go under metadata."
        )
    return str(context.options["lang"])
