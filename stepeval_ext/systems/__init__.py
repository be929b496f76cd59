"""What is under test. A system is one file and one line in `registry`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys
from stepeval_ext.core.settings import is_setting
from stepeval_ext.systems import files
from stepeval_ext.systems.arguments import Arguments, plain
from stepeval_ext.systems.definition import (
    GenerationSpec,
    HostedSystemSpec,
    LocalSystemSpec,
    System,
)
from stepeval_ext.systems.registry import TRIAL, find_maker

FOR_OTHER_TASKS = ("text_model", "text_model_args")
_EDITOR = "editor_"


def make_system(arguments: Mapping[str, Any]) -> System:
    """The system that `--model_args` choose. With none at all, the trial's. Loads no model."""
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
    given = {n: plain(n, value) for n, value in arguments.items() if n not in FOR_OTHER_TASKS}
    own = Arguments(given)
    choice, name = str(own.values.pop("system")), own.take_text("name")
    if choice == "files":
        source = files.build(own)
        return System(name or source.name, source, {**given, "path": str(source.path)})
    makers = _makers(choice, own)
    names = [maker.name for maker in (makers.generator, makers.editor) if maker]
    return System(name or "+".join(names), makers, given)


def _makers(choice: str, own: Arguments) -> GenerationSpec:
    shard, ray, export_dir = own.take_shard(), own.take_text("ray"), own.take_path("export_dir")
    devices, editor_choice = own.take_devices(), own.take_text("editor")
    prefixed = [name for name in own.values if name.startswith(_EDITOR)]
    editors = Arguments({n.removeprefix(_EDITOR): own.values.pop(n) for n in prefixed}, _EDITOR)
    editor: LocalSystemSpec | HostedSystemSpec | None = None
    if editor_choice:
        editor = find_maker(
            "editor", editor_choice, editors, editors.take_devices() or devices, ray
        )
    elif prefixed:
        raise InputError(f"--model_args has {prefixed[0]} but no editor. Add editor=NAME.")
    if isinstance(editor, HostedSystemSpec):
        raise InputError(
            f"{editor.title} cannot edit: that service only speaks text. Give it as system=, with "
            "an editor such as step_audio_editx."
        )
    generator = find_maker("system", choice, own, devices, ray)
    if isinstance(generator, HostedSystemSpec) and not editor and (devices or ray):
        raise InputError(
            f"{generator.title} runs on its service, so devices and ray have nothing to spread. "
            "Remove them. The setting num_workers limits its calls."
        )
    if (
        isinstance(generator, LocalSystemSpec)
        and editor
        and not (generator.shipped or editor.shipped)
    ):
        # Each may have a module called utils, and a process has room for one.
        editor = replace(editor, isolated=editor.module != generator.module)
    return GenerationSpec(
        generator=generator, editor=editor, shard=shard, ray=ray, export_dir=export_dir
    )
