"""The parts of CV3-Eval, and the splits that each has under `data/`."""

from dataclasses import dataclass

from stepeval_ext.sdk import InputError, TaskContext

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
    """Return the `subset` under the task's `dataset_kwargs`."""
    for name, subset in _SUBSETS.items():
        if context.options == {"subset": name}:
            return subset
    raise InputError(
        f"{context.yaml_path or context.name}: dataset_kwargs must hold just subset, as one of "
        f"{', '.join(_SUBSETS)}. Settings, such as lang, go under metadata."
    )
