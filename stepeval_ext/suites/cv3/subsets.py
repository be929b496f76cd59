"""The parts of CV3-Eval, and the splits that each has under `data/`."""

from dataclasses import dataclass

from stepeval_ext.sdk import TaskContext
from stepeval_ext.suites.common.copies import only_option

CROSS_LINGUAL, EMOTION = "cross_lingual_zeroshot", "emotion_zeroshot"


@dataclass(frozen=True)
class Subset:
    folder: str
    prefix: str
    """What the name of each split has before its language."""
    languages: tuple[str, ...]

    def split(self, lang: str) -> str:
        return self.prefix + lang


_SUBSETS = {
    "zero_shot": Subset("zero_shot", "", ("zh", "en", "ja", "ko", "de", "es", "fr", "it", "ru")),
    "hard": Subset("zero_shot", "hard_", ("zh", "en")),
    "cross_lingual": Subset(CROSS_LINGUAL, "to_", ("zh", "en", "ja", "ko")),
    "cross_lingual_hard": Subset(CROSS_LINGUAL, "to_hard_", ("zh", "en")),
    "emotion": Subset(EMOTION, "", ("zh", "en")),
}


def task_subset(context: TaskContext) -> Subset:
    return _SUBSETS[only_option(context, "subset", _SUBSETS)]
