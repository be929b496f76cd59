"""The trial's rows: each shipped clip, with each label of a subset."""

from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.sdk import TAG, Item, read_rows, without_tags
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC, STYLE

CLIPS = Path(__file__).parents[2] / "trial_clips"
_WORD_CLIPS = CLIPS.with_name("word_clips")
LABELS = {
    EMOTION: ("happy", "sad", "angry", "surprised", "fear"),
    STYLE: ("child", "exaggerated", "recite", "generous", "act_coy", "older", "whisper"),
    PARALINGUISTIC: ("[Breathing]", "[Laughter]", "[Sigh]", "[Uhm]", "[Surprise-oh]"),
}


def trial_items(subset: str) -> Iterator[Item]:
    for row in read_rows(CLIPS / "clips.jsonl"):
        clip, tagged = CLIPS / row.require("file"), row.require("text")
        words, speaker = without_tags(tagged), row.require("speaker")
        for label in LABELS[subset]:
            text = TAG.sub(label, tagged) if subset == PARALINGUISTIC else words
            yield Item(f"TRIAL-{label}-{clip.stem}", text, "en", speaker, label, clip, words)


def suggestive_items(subset: str) -> Iterator[Item]:
    """Yield a row for each label, with words that suggest it and a clip that says them flatly."""
    rows = {row.require("text_label"): row for row in read_rows(_WORD_CLIPS / "clips.jsonl")}
    for label in LABELS[subset]:
        clip, words = _WORD_CLIPS / rows[label].require("audio_path"), rows[label].require("text")
        yield Item(f"{label}-TRIAL-0", words, "en", "TRIAL", label, clip, words)
