"""Whether a system can do a task's protocol, and which iterations it will make."""

from collections.abc import Sequence

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import EditRequest
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.generation.orders import Runner
from stepeval_ext.io.console import warn

_ADD_AN_EDITOR = "Add an editor, as in editor=step_audio_editx"


def iterations_asked(task: Task) -> tuple[int, ...]:
    if not task.numbered:
        return (0,)
    possible = task.generation.iterations
    wanted = task.settings.iters or possible
    if beyond := [iteration for iteration in wanted if iteration not in possible]:
        raise InputError(
            f"{task.name} has no iteration {beyond[0]}. Set iterations for this task alone, as "
            f"in --metadata {task.name}.iters={':'.join(map(str, possible))}"
        )
    return wanted


def only_edits(task: Task) -> bool:
    """Whether its items come with the audio that the system is to change."""
    return isinstance(task.generation.request(task.item_set.items[0], 0, None), EditRequest)


def iterations_to_make(task: Task, generator: Runner, editor: Runner) -> tuple[int, ...]:
    """`editor` is the generator itself where none was named."""
    wanted, protocol = iterations_asked(task), task.settings.protocol
    if only_edits(task):
        if not editor.abilities.edit:
            raise InputError(
                f"{editor.title} has no method edit(request), which {task.name} needs."
            )
        return wanted
    if not generator.abilities.generate:
        raise InputError(
            f"{generator.title} has no method generate(request), so it cannot make the first "
            "clip. If it is an editor, give it as editor=, beside a system that generates."
        )
    _require_protocol(task, generator, "generate", generator.abilities.generate_protocols)
    if max(wanted) == 0:
        return wanted
    if editor.abilities.edit:
        _require_protocol(task, editor, "edit", editor.abilities.edit_protocols)
        return wanted
    if editor is not generator:
        raise InputError(f"{editor.title} has no method edit(request). Give an editor that has.")
    if task.settings.iters or protocol == "prompt_fixed":
        asked = f"iteration {max(wanted)}" if task.settings.iters else f"protocol={protocol}"
        raise InputError(
            f"{generator.title} cannot edit, which {asked} of {task.name} needs. "
            f"{_ADD_AN_EDITOR}, or set iters=0."
        )
    if protocol == "iterative":
        warn(
            f"{generator.title} cannot edit, so {task.name} has iteration 0 alone, in which the "
            f"system is not told the target. {_ADD_AN_EDITOR}, or set protocol=instructed."
        )
    return (0,)


def _require_protocol(
    task: Task, runner: Runner, method: str, protocols: Sequence[str] | None
) -> None:
    if task.numbered and protocols is not None and task.settings.protocol not in protocols:
        raise InputError(
            f"{runner.title} cannot {method} under protocol={task.settings.protocol}, which "
            f"{task.name} asks for. Set protocol to one of: {', '.join(protocols)}."
        )
