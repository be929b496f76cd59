"""The systems under test. To add one, add a file and a line in `registry`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import public_arguments, refuse_keys
from stepeval_ext.core.settings import is_setting
from stepeval_ext.systems import files
from stepeval_ext.systems.arguments import Arguments, to_json_value
from stepeval_ext.systems.definition import (
    GenerationSpec,
    HostedSystemSpec,
    LocalSystemSpec,
    System,
)
from stepeval_ext.systems.registry import TRIAL, find_system
from stepeval_ext.systems.worker.host import declared

_TEXT_MODEL_ARGUMENTS = ("text_model", "text_model_args")
_EDITOR_PREFIX = "editor_"


def make_system(arguments: Mapping[str, Any]) -> System:
    """Describe the system in `--model_args`, or the trial's if there are none. Loads no model."""
    refuse_keys(arguments, "--model_args")
    if not arguments:
        return System("TRIAL", GenerationSpec(generator=TRIAL), arguments, trial=True)
    if "system" not in arguments:
        settings = [name for name in arguments if is_setting(name)]
        raise InputError(
            f"--model_args has {', '.join(arguments)} but no system. To score your clips, give "
            "--model_args system=files,path=YOUR_CLIPS. For the trial, give no --model_args."
            + (f" Settings such as {settings[0]} go in --metadata." if settings else "")
        )
    given = {
        n: to_json_value(n, value)
        for n, value in arguments.items()
        if n not in _TEXT_MODEL_ARGUMENTS
    }
    remaining, shown = Arguments(given), public_arguments(given)
    choice, name = str(remaining.values.pop("system")), remaining.pop_text("name")
    devices, ray = remaining.pop_devices(), remaining.pop_text("ray")
    if choice == "files":
        source = files.build(remaining)
        shown["path"] = str(source.path)
        return System(name or source.name, source, shown, devices=devices, ray=ray)
    spec = _generation_spec(choice, remaining, devices, ray)
    names = [each.name for each in (spec.generator, spec.editor) if each]
    if spec.editor:
        devices += tuple(each for each in spec.editor.devices if each not in devices)
    return System(name or "+".join(names), spec, shown, devices=devices, ray=ray)


def object_system(system: object, name: str | None, revision: str | None, temporary: str) -> System:
    """Describe an object or a class of the calling program.

    Not all of its state can be seen, so without a `revision` it gets a `temporary` one.
    """
    kind = system if isinstance(system, type) else type(system)
    if not any(map(declared(system).get, ("generate", "edit"))):
        raise InputError(
            f"The system, of type {kind.__name__}, has no method generate(request). Give an object "
            'that has, or text such as "system=files,path=YOUR_CLIPS".'
        )
    name = name or kind.__name__
    spec = LocalSystemSpec(
        title=name,
        name=name,
        module=kind.__module__,
        class_name=f"{kind.__qualname__} as {name}",
        arguments={},
        revision=revision or temporary,
        live=system,
    )
    arguments = {"system": f"{kind.__module__}:{kind.__qualname__}", "revision": revision}
    return System(name, GenerationSpec(generator=spec), arguments)


def _generation_spec(
    choice: str, remaining: Arguments, devices: tuple[str, ...], ray: str | None
) -> GenerationSpec:
    shard, export_dir = remaining.pop_shard(), remaining.pop_path("export_dir")
    editor_choice = remaining.pop_text("editor")
    prefixed = [name for name in remaining.values if name.startswith(_EDITOR_PREFIX)]
    editor_arguments = Arguments(
        {n.removeprefix(_EDITOR_PREFIX): remaining.values.pop(n) for n in prefixed}, _EDITOR_PREFIX
    )
    editor: LocalSystemSpec | HostedSystemSpec | None = None
    if editor_choice:
        its_devices = editor_arguments.pop_devices() or devices
        editor = find_system("editor", editor_choice, editor_arguments, its_devices, ray)
    elif prefixed:
        raise InputError(f"--model_args has {prefixed[0]} but no editor. Add editor=NAME.")
    if isinstance(editor, HostedSystemSpec):
        raise InputError(
            f"{editor.title} cannot edit: that service only speaks text. Give it as system=, with "
            "an editor such as step_audio_editx."
        )
    generator = find_system("system", choice, remaining, devices, ray)
    if (
        isinstance(generator, LocalSystemSpec)
        and editor
        and not (generator.shipped or editor.shipped)
    ):
        # Each may have a module called utils, and a process can import only one of them.
        editor = replace(editor, isolated=editor.module != generator.module)
    return GenerationSpec(generator=generator, editor=editor, shard=shard, export_dir=export_dir)
