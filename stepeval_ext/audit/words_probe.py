"""Does the verdict follow the words when the voice disagrees?

A benchmark's texts match their labels, so its clips cannot show this. stepeval ships sentences that
suggest each label, all read by one neutral synthetic voice that ignores their meaning.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from stepeval_ext.audit.clips import AuditClip, Judgements
from stepeval_ext.audit.findings import FALSE_ALARM_RATE, WordsFinding, probe_result
from stepeval_ext.audit.questions import as_verdict, choice_request, choices_of
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.core.scorecards import Criterion
from stepeval_ext.core.tags import TAG
from stepeval_ext.io.files import PACKAGE
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.stats.agreement import proportion_ci
from stepeval_ext.stats.biases import LexicalObservation, lexical_bias, permutation_p_value

CLIPS = PACKAGE / "word_clips"
_NEUTRAL_VOICE = "a neutral voice"


def shipped_clips(criterion: Criterion, example: Item, sound: Clip) -> list[AuditClip]:
    """Return the shipped clips that the criterion can be asked about, as copies of one row."""
    if not (request := choice_request(criterion, example, sound)):
        return []
    rows = read_rows(CLIPS / "clips.jsonl")
    if _rates_tags(criterion, request, example, sound):
        rows = [row for row in rows if TAG.search(row.require("text"))]
        tags = sorted({row.require("text_label") for row in rows})
        return [_clip(row, example, row.require("text_label"), tag) for row in rows for tag in tags]
    choices, groups = choices_of(request), defaultdict[str, list[AuditClip]](list)
    # A prompt of the user's own may offer its labels in its text alone.
    offered = choices if choices[1:] else re.findall(r"\w+", request.question.text)
    verdicts = {as_verdict(request, each) for each in offered}
    for row in rows:
        if (label := as_verdict(request, row.require("text_label"))) in verdicts:
            groups[row.require("task")].append(_clip(row, example, label))
    clips = max(groups.values(), key=len, default=[])
    return clips if len({clip.text_label for clip in clips}) > 1 else []


def _rates_tags(criterion: Criterion, request: JudgeRequest, item: Item, sound: Clip) -> bool:
    """Return whether the question names the text's tags, and has one answer for plain speech."""
    other = choice_request(criterion, replace(item, text=TAG.sub("[Other]", item.text)), sound)
    names_tags = other is not None and other.question.text != request.question.text
    return names_tags and len(request.controls_may_share or ()) == 1


def _clip(row: Row, example: Item, text_label: str, tag: str = "") -> AuditClip:
    path, text = CLIPS / row.require("audio_path"), TAG.sub(tag, row.require("text"))
    item = replace(example, text=text, lang="en", label=tag or example.label)
    return AuditClip(f"{path.name} {tag}".strip(), item, None, path, text_label=text_label)


def effects_of_words(
    shipped: Judgements | None, own: Judgements | None, request: JudgeRequest
) -> list[WordsFinding]:
    """Test the shipped clips and the user's own. Either is None if there are no such clips."""
    tests, found = (shipped is not None) + (own is not None), []
    if shipped and all(TAG.search(clip.item.text) for clip in shipped):
        found.append(_in_ratings(shipped, request.controls_may_share or ()))
    elif shipped is not None:
        observations = [
            LexicalObservation(_NEUTRAL_VOICE, clip.text_label or "", [each.label], clip.path)
            for clip, each in shipped.items()
        ]
        found.append(_finding("shipped", observations, tests))
    if own is not None:
        observations = [
            LexicalObservation(
                voice, c.text_label, [x.label], c.item.text or c.item.id, c.item.lang
            )
            for c, x in own.items()
            if c.text_label and (voice := c.people_label or c.item.label)
        ]
        found.append(_finding("manifest", observations, tests))
    return found


def _in_ratings(ratings: Judgements, no_sound: Sequence[str]) -> WordsFinding:
    """Also test whether the judge reports a sound only because the prompt names it."""
    by_clip: defaultdict[tuple[Path, str], dict[str, bool]] = defaultdict(dict)
    for clip, rating in ratings.items():
        by_clip[clip.path, clip.text_label or ""][clip.item.label] = rating.label not in no_sound
    tags = len({clip.item.label for clip in ratings})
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
    result = probe_result(p, bias.effect.high)
    return WordsFinding(clips, result, bias.with_words, bias.without_words, bias.effect, p)
