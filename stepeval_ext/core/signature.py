"""One line that says what produced a score."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.model_names import same_model
from stepeval_ext.core.secrets import public_judge

UNKNOWN = "unknown"
"""Any part of a signature that a judged JSONL file does not state."""
_HASH_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Signature:
    task: str
    trial: bool

    # These must agree for two scores to compare.
    task_version: str
    data: str
    prompt: str
    judge: str
    answered_by: tuple[str, ...]
    metric_options: Mapping[str, str] = field(default_factory=dict)

    # This must also agree for a ranking.
    rows: str

    # These are shown, not matched.
    row_count: int
    row_filter: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values of `lang`, `label` and `speaker` that the run was restricted to."""
    protocol: str
    voices: str
    last_iteration: Iteration
    stepeval: str
    profile: str = ""
    """The name and version of the model profile that worded the requests, if one did."""
    weights: str = ""
    """The commit of the weights, for a system that downloads them."""
    seed: str = ""
    """What the requests' seeds were changed by, if anything."""
    timed_on: str = ""
    """The device and the batch size that the timed metrics are for."""
    stopped_early: bool = False
    """Whether the run left rows out because of its test against a baseline."""

    def __post_init__(self) -> None:
        # A stored record may show every option of its judge.
        object.__setattr__(self, "judge", public_judge(self.judge))

    @property
    def mixed(self) -> bool:
        """Whether several models answered, as they may have in a judged JSONL or an old record."""
        return not all(same_model(self.answered_by[0], each) for each in self.answered_by)

    def __str__(self) -> str:
        models = "+".join(self.answered_by) or "none"
        parts = {
            "task": self.task,
            "version": self.task_version,
            "data": self.data[:_HASH_SHOWN],
            "prompt": self.prompt[:_HASH_SHOWN],
            "judge": self.judge,
            "answered": f"mixed({models})" if self.mixed else models,
            **self.metric_options,
            **{name: "+".join(values) for name, values in self.row_filter.items()},
            "rows": self.rows[:_HASH_SHOWN],
            "n": self.row_count,
            **({"stopped": "early"} if self.stopped_early else {}),
            "protocol": self.protocol,
            "voices": self.voices,
            **({"profile": self.profile} if self.profile else {}),
            **({"weights": self.weights} if self.weights else {}),
            **({"seed": self.seed} if self.seed else {}),
            **({"timed": self.timed_on} if self.timed_on else {}),
            "iter": "unnumbered" if self.last_iteration is None else self.last_iteration,
            "stepeval": self.stepeval,
        }
        line = "|".join(f"{name}:{value}" for name, value in parts.items())
        return f"TRIAL|{line}" if self.trial else line
