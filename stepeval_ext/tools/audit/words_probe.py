"""Does the verdict follow the words when the voice disagrees?

A benchmark's texts suit their labels, so its clips cannot show this. stepeval ships sentences that
suggest each label, all read in one even voice that has no notion of what they mean.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from stepeval_ext.core.items import Item
from stepeval_ext.io.rows import read_rows
from stepeval_ext.stats.agreement import proportion_ci
from stepeval_ext.stats.biases import WordsObservation, lexical_bias, randomisation_p
from stepeval_ext.suites.step_audio_edit.scoring import LabelCriterion
from stepeval_ext.suites.step_audio_edit.tags import TAG
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.findings import FALSE_ALARMS, WordsFinding, result_of
from stepeval_ext.tools.audit.inquiry import Inquiry

CLIPS = Path(__file__).with_name("word_clips")
_EVEN_VOICE = "an even voice"
_NO_SOUND = "1"


def shipped_cases(inquiry: Inquiry) -> list[Case]:
    """Those whose label the prompt offers. A clip to be rated is asked about once for each tag."""
    rows = [row for row in read_rows(CLIPS / "clips.jsonl") if row.text("task") == inquiry.subset]
    labels = sorted({row.require("text_label") for row in rows})
    if isinstance(inquiry.rubric, LabelCriterion):
        labels = sorted(set(labels).difference(inquiry.rubric.not_offered(labels)))
    cases = []
    for row in rows:
        path, words = CLIPS / row.require("audio_path"), row.require("text_label")
        if words in labels and len(labels) > 1:
            for tag in [""] if inquiry.reader else labels:
                text = TAG.sub(tag, row.require("text"))
                item = Item(f"{path.name} {tag}".strip(), text, "en", "", tag)
                cases.append(Case(row, item, None, path, None, inquiry.spelt(words)))
    return cases


def in_shipped_clips(
    verdicts: Sequence[tuple[Case, str]], inquiry: Inquiry, tests: int
) -> WordsFinding:
    if inquiry.reader:
        readings = [
            WordsObservation(_EVEN_VOICE, c.words or "", [said], c.path) for c, said in verdicts
        ]
        return _finding("shipped", readings, tests)
    return _in_ratings(verdicts)


def in_manifest(verdicts: Sequence[tuple[Case, str]], tests: int) -> WordsFinding:
    readings = [
        WordsObservation(voice, case.words, [said], case.item.text or case.item.id, case.item.lang)
        for case, said in verdicts
        if case.words and (voice := case.people or case.item.label)
    ]
    return _finding("manifest", readings, tests)


def _in_ratings(verdicts: Sequence[tuple[Case, str]]) -> WordsFinding:
    """The prompt names the sound, so a judge can also go by the text without hearing any words."""
    by_clip: defaultdict[object, list[tuple[Case, bool]]] = defaultdict(list)
    for case, rating in verdicts:
        by_clip[case.path].append((case, rating != _NO_SOUND))
    tags = len({case.item.label for case, _ in verdicts})
    whole = {path: asked for path, asked in by_clip.items() if len(asked) == tags}
    if not whole:
        return WordsFinding("shipped", "too_few")
    readings = [
        WordsObservation(
            _EVEN_VOICE, asked[0][0].words or "", [c.item.label for c, hit in asked if hit], path
        )
        for path, asked in whole.items()
    ]
    finding = _finding("shipped", readings, tests=2)
    credited = np.array([[hit for _, hit in asked] for asked in whole.values()])
    heard = proportion_ci(credited.mean(axis=1).tolist(), [*whole])
    over_half = (credited - 0.5).sum(axis=1)
    p = min(1.0, 2 * randomisation_p(np.column_stack([over_half, -over_half])))
    if p <= FALSE_ALARMS:
        finding = replace(finding, result="found", p=min(p, finding.p or 1))
    return replace(finding, absent_sounds_heard=heard)


def _finding(
    clips: Literal["shipped", "manifest"], readings: Sequence[WordsObservation], tests: int
) -> WordsFinding:
    pull = lexical_bias(readings)
    if pull is None:
        return WordsFinding(clips, "too_few")
    p = min(1.0, tests * pull.p)
    result = result_of(p, pull.effect)
    return WordsFinding(clips, result, pull.with_words, pull.without_words, pull.effect, p)
