"""Does the verdict follow the words when the voice disagrees?

A benchmark's texts match their labels, so its clips cannot show this. stepeval ships sentences that
suggest each label, all read by one neutral synthetic voice that ignores their meaning.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from stepeval_ext.audit.findings import FALSE_ALARM_RATE, WordsFinding, probe_result
from stepeval_ext.audit.prompt import AuditPrompt
from stepeval_ext.audit.samples import AuditSample, Verdicts
from stepeval_ext.core.items import Item
from stepeval_ext.core.tags import TAG
from stepeval_ext.io.files import PACKAGE
from stepeval_ext.io.rows import read_rows
from stepeval_ext.stats.agreement import proportion_ci
from stepeval_ext.stats.biases import LexicalObservation, lexical_bias, permutation_p_value
from stepeval_ext.suites.step_audio_edit.scoring import LabelCriterion

CLIPS = PACKAGE / "word_clips"
_NEUTRAL_VOICE = "a neutral voice"
_NO_SOUND = "1"


def shipped_samples(prompt: AuditPrompt) -> list[AuditSample]:
    """Return the shipped clips whose label is offered. A rated clip is asked once for each tag."""
    rows = [row for row in read_rows(CLIPS / "clips.jsonl") if row.text("task") == prompt.subset]
    labels = sorted({row.require("text_label") for row in rows})
    if isinstance(prompt.criterion, LabelCriterion):
        labels = sorted(set(labels).difference(prompt.criterion.not_offered(labels)))
    samples = []
    for row in rows:
        path, words = CLIPS / row.require("audio_path"), row.require("text_label")
        if words in labels and len(labels) > 1:
            for tag in labels if prompt.is_rating else [""]:
                text = TAG.sub(tag, row.require("text"))
                item = Item(f"{path.name} {tag}".strip(), text, "en", "", tag)
                samples.append(AuditSample(row, item, None, path, None, prompt.normalize(words)))
    return samples


def in_shipped_clips(verdicts: Verdicts, prompt: AuditPrompt, tests: int) -> WordsFinding:
    if prompt.is_rating:
        return _in_ratings(verdicts)
    observations = [
        LexicalObservation(_NEUTRAL_VOICE, sample.text_label or "", [verdict], sample.path)
        for sample, verdict in verdicts.items()
    ]
    return _finding("shipped", observations, tests)


def in_manifest(verdicts: Verdicts, tests: int) -> WordsFinding:
    observations = [
        LexicalObservation(voice, s.text_label, [verdict], s.item.text or s.item.id, s.item.lang)
        for s, verdict in verdicts.items()
        if s.text_label and (voice := s.human_verdict or s.item.label)
    ]
    return _finding("manifest", observations, tests)


def _in_ratings(verdicts: Verdicts) -> WordsFinding:
    """Also test whether the judge reports a sound only because the prompt names it."""
    by_clip: defaultdict[tuple[Path, str], dict[str, bool]] = defaultdict(dict)
    for sample, rating in verdicts.items():
        by_clip[sample.path, sample.text_label or ""][sample.item.label] = rating != _NO_SOUND
    tags = len({sample.item.label for sample in verdicts})
    complete = {clip: heard for clip, heard in by_clip.items() if len(heard) == tags}
    if not complete:
        return WordsFinding("shipped", "too_few")
    observations = [
        LexicalObservation(_NEUTRAL_VOICE, text_label, [tag for tag in heard if heard[tag]], path)
        for (path, text_label), heard in complete.items()
    ]
    finding = _finding("shipped", observations, tests=2)
    is_heard = np.array([[*heard.values()] for heard in complete.values()])
    share_heard = proportion_ci(is_heard.mean(axis=1).tolist(), [path for path, _ in complete])
    over_half = (is_heard - 0.5).sum(axis=1)
    p = min(1.0, 2 * permutation_p_value(np.column_stack([over_half, -over_half])))
    if p <= FALSE_ALARM_RATE:
        finding = replace(finding, result="found", p=min(p, finding.p or 1))
    return replace(finding, absent_sounds_heard=share_heard)


def _finding(
    clips: Literal["shipped", "manifest"], observations: Sequence[LexicalObservation], tests: int
) -> WordsFinding:
    bias = lexical_bias(observations)
    if bias is None:
        return WordsFinding(clips, "too_few")
    p = min(1.0, tests * bias.p)
    result = probe_result(p, bias.effect)
    return WordsFinding(clips, result, bias.with_words, bias.without_words, bias.effect, p)
