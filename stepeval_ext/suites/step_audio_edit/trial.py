"""The trial's rows: each shipped clip, with each label of a subset."""

from stepeval_ext.core.items import Item
from stepeval_ext.io.files import PACKAGE
from stepeval_ext.io.rows import read_rows
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC, STYLE
from stepeval_ext.suites.step_audio_edit.tags import TAG, without_tags

CLIPS = PACKAGE / "trial_clips"
LABELS = {
    EMOTION: ("happy", "sad", "angry", "surprised", "fear"),
    STYLE: ("child", "exaggerated", "recite", "generous", "act_coy", "older", "whisper"),
    PARALINGUISTIC: ("[Breathing]", "[Laughter]", "[Sigh]", "[Uhm]", "[Surprise-oh]"),
}


def trial_items(subset: str) -> list[Item]:
    items = []
    for row in read_rows(CLIPS / "clips.jsonl"):
        clip, tagged = CLIPS / row.require("file"), row.require("text")
        words = without_tags(tagged)
        for label in LABELS[subset]:
            items.append(
                Item(
                    id=f"TRIAL-{label}-{clip.stem}",
                    text=TAG.sub(label, tagged) if subset == PARALINGUISTIC else words,
                    lang="en",
                    speaker=row.require("speaker"),
                    label=label,
                    voice_audio=clip,
                    voice_text=words,
                )
            )
    return items
