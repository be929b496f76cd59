"""What the engine needs of a generator or editor, and whether one can do a task's protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, EditRequest
from stepeval_ext.core.tags import TAG
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.cost import GenerationEstimate
from stepeval_ext.engine.generation.jobs import (
    AnyRequest,
    GenerationJob,
    GenerationQueue,
    OnResult,
    SystemHistory,
)
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.systems.profiles.profile import Profile

_ADD_AN_EDITOR = "Add an editor, as in editor=step_audio_editx"


@dataclass(frozen=True)
class Capabilities:
    """The field names are stored, in abilities.json."""

    generate: bool
    edit: bool
    voices: str = "cloned"
    generate_protocols: Sequence[str] | None = None
    """None for every protocol."""
    edit_protocols: Sequence[str] | None = None
    profile: str | None = None


class Runner(Protocol):
    """Makes the clips of one generator or editor."""

    title: str
    identity: str
    """A hash of all that can change its clips."""
    earlier_identities: Sequence[str]
    """Those whose files in the cache lead to `identity`."""
    may_change: bool
    """Whether it can change and keep its `identity`. A vendor's model or a shipped one cannot."""
    has_revision: bool
    state: str
    """A hash of an object's weights, or an empty text."""
    capabilities: Capabilities
    history: SystemHistory
    profile: Profile | None

    @property
    def weights(self) -> str:
        """The commit of the weights that made its clips, if that is known."""

    def adapt(self, task: Task, request: AnyRequest, profile: Profile | None) -> AnyRequest:
        """Return a request as this system takes it, or raise an `InputError`."""

    def estimate(self, jobs: Sequence[GenerationJob]) -> GenerationEstimate: ...

    def check(self, jobs: Sequence[GenerationJob]) -> None:
        """Raise an `InputError` if the jobs could not be done, for example without a key."""

    def open(self, max_workers: int) -> None:
        """Load the model, unless it is loaded."""

    def works_in_batches(self, method: str) -> bool:
        """Whether it may work on several requests at once. Known once it is open."""

    def forget(self) -> None:
        """Drop what is known of how it behaves, since it has changed."""

    def note_inputs(self) -> None:
        """Record what it has used so far. Call this before a result is stored."""

    def check_stored(self, stored: Sequence[tuple[GenerationJob, Clip]]) -> None:
        """Raise an `InputError` if its stored clips show that it ignores a part of its requests."""

    def check_controls(self, jobs: Sequence[GenerationJob]) -> None:
        """Raise an `InputError` if the system turns out to ignore a part of these requests."""

    def run(self, jobs: GenerationQueue, deliver: OnResult) -> StopReason | None:
        """Give `deliver` each job's WAV file or final failure, or return why some have none."""

    def close(self) -> None:
        """Free the model. It may be opened again."""


def requested_iterations(task: Task) -> tuple[int, ...]:
    if not task.numbered:
        return (0,)
    possible = task.generation.iterations
    wanted = task.settings.iters or possible
    if unknown := [iteration for iteration in wanted if iteration not in possible]:
        raise InputError(
            f"{task.name} has no iteration {unknown[0]}. Set iterations for this task alone, as "
            f"in --metadata {task.name}.iters={':'.join(map(str, possible))}"
        )
    return wanted


def only_edits(task: Task) -> bool:
    """Return whether the task's items come with the audio that the system must edit."""
    return isinstance(task.generation.request(task.item_set.items[0], 0, None), EditRequest)


def iterations_to_score(task: Task, generator: Runner, editor: Runner) -> tuple[int, ...]:
    """Return the iterations to score, or raise if the system cannot do the task.

    `editor` is the generator itself if the user named none.
    """
    wanted, protocol = requested_iterations(task), task.settings.protocol
    if only_edits(task):
        if not editor.capabilities.edit:
            raise InputError(
                f"{editor.title} has no method edit(request), which {task.name} needs."
            )
        return wanted
    if not generator.capabilities.generate:
        raise InputError(
            f"{generator.title} has no method generate(request), so it cannot make the first "
            "clip. If it is an editor, give it as editor=, beside a system that generates."
        )
    _require_protocol(task, generator, "generate", generator.capabilities.generate_protocols)
    can_edit = editor.capabilities.edit or editor is not generator
    has_edits = task.numbered and max(task.generation.iterations) > 0
    if has_edits and not can_edit and "protocol" not in task.settings.model_fields_set:
        raise InputError(
            f"{generator.title} cannot edit, so {task.name} needs a protocol. "
            f"{_how_to_tell(task, generator)}. For plain cloning, in which it is not told the "
            "target, as in the paper's iteration 0, add --metadata protocol=iterative."
        )
    if max(wanted) == 0:
        return wanted
    if editor.capabilities.edit:
        _require_protocol(task, editor, "edit", editor.capabilities.edit_protocols)
        return wanted
    if editor is not generator:
        raise InputError(f"{editor.title} has no method edit(request). Give an editor that has.")
    if task.settings.iters or protocol == "prompt_fixed":
        asked = f"iteration {max(wanted)}" if task.settings.iters else f"protocol={protocol}"
        raise InputError(
            f"{generator.title} cannot edit, which {asked} of {task.name} needs. "
            f"{_ADD_AN_EDITOR}, or set iters=0."
        )
    return (0,)


def _how_to_tell(task: Task, generator: Runner) -> str:
    """Return the ways to tell this generator the target, leaving out those that it would refuse."""
    has_tags = bool(TAG.search(task.item_set.items[0].text))
    profile, protocols = generator.profile, generator.capabilities.generate_protocols
    how, labels = profile and profile.instruction, {item.label for item in task.item_set.items}
    takes_it = not profile or (profile.tags if has_tags else how and all(map(how.takes, labels)))
    if takes_it and (protocols is None or "instructed" in protocols):
        how_to = "To tell it the target, add --metadata protocol=instructed"
        return f"{how_to}. Or {_ADD_AN_EDITOR.lower()}"
    if has_tags:
        return f"{_ADD_AN_EDITOR}, or add --metadata {task.name}.protocol=substituted"
    return _ADD_AN_EDITOR


def _require_protocol(
    task: Task, runner: Runner, method: str, protocols: Sequence[str] | None
) -> None:
    if task.numbered and protocols is not None and task.settings.protocol not in protocols:
        raise InputError(
            f"{runner.title} cannot {method} under protocol={task.settings.protocol}, which "
            f"{task.name} asks for. Set protocol to one of: {', '.join(protocols)}."
        )
