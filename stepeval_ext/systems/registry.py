"""Looking up the name in `system=` or `editor=`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.files import user_path
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.definition import HostedSystemSpec, LocalSystemSpec
from stepeval_ext.systems.hosted import SpeechService
from stepeval_ext.systems.profiles import find_profile, profile_of_model
from stepeval_ext.systems.profiles.profile import Profile

ENTRY_POINTS = "stepeval.systems"


@dataclass(frozen=True)
class _ShippedClass:
    module: str
    class_name: str
    version: int = 1
    """Increase it when a change gives different clips for the same arguments."""
    standalone: bool = True
    """Whether its file imports nothing of stepeval, and so runs under any `python=`."""
    isolated: bool = False
    revision_argument: str | None = None
    edit_kinds: tuple[str, ...] = ()


CLASSES = {
    "dsp": _ShippedClass(
        "dsp", "DspEditor", standalone=False, edit_kinds=("speed", "volume", "pitch", "emotion")
    ),
    "piper": _ShippedClass("piper_voice", "Piper"),
    "step_audio_editx": _ShippedClass(
        "step_audio_editx",
        "StepAudioEditX",
        isolated=True,
        revision_argument="model_revision",
        edit_kinds=("emotion",),
    ),
}
SERVICES = {
    "elevenlabs": "elevenlabs:ElevenLabs",
    "gemini_tts": "gemini_tts:GeminiSpeech",
    "minimax": "minimax:MiniMax",
    "openai": "openai:OpenAISpeech",
}
TRIAL = LocalSystemSpec(
    title="the trial",
    name="TRIAL",
    module=f"{__package__}.dsp",
    class_name="TrialSystem",
    arguments={},
    shipped=f"trial/1+dsp/{CLASSES['dsp'].version}",
)


def find_system(
    role: str, choice: str, arguments: Arguments, devices: tuple[str, ...], ray: str | None
) -> LocalSystemSpec | HostedSystemSpec:
    """Describe the system that `choice` names. Loads no model.

    Args:
        role: `system` or `editor`.
        choice: A shipped or installed system's name, `file.py:Class` or `package.module:Class`.
        arguments: The rest of its arguments.
        devices: A device for each worker.
        ray: The address of a Ray cluster, if the workers run there.
    """
    title, revision = f"{role}={choice}", arguments.pop_revision()
    if choice in SERVICES:
        module, _, name = SERVICES[choice].partition(":")
        build: Callable[[Arguments], SpeechService] = getattr(_import_system(module), name)
        service = build(arguments)
        chosen = arguments.pop_profile()
        known = [*service.options, "base_url", "name", "revision", "profile"]
        arguments.refuse_unknown(title, known)
        return HostedSystemSpec(
            title=title,
            name=service.model,
            service=service,
            revision=revision,
            profile=_service_profile(choice, service, chosen),
            profile_from_name=chosen is None,
        )
    python = arguments.pop_python(on_this_machine=not ray)
    name = arguments.pop_text("name") or ""
    make_spec = partial(
        LocalSystemSpec,
        title=title,
        arguments=arguments.values,
        revision=revision,
        python=python,
        devices=devices,
    )
    if shipped := CLASSES.get(choice):
        imported = _import_system(shipped.module)
        fetch, refusal = getattr(imported, "fetch", None), getattr(imported, "refusal", None)
        return make_spec(
            name=name or choice,
            module=str(imported.__file__) if shipped.standalone else imported.__name__,
            class_name=shipped.class_name,
            shipped=f"{choice}/{shipped.version}",
            edit_kinds=shipped.edit_kinds,
            isolated=shipped.isolated,
            revision_argument=shipped.revision_argument,
            fetch=partial(fetch, arguments.values) if fetch else None,
            refusal=partial(refusal, arguments.values) if refusal else None,
        )
    module, class_name = _find_user_class(role, choice)
    default_name = class_name if ":" in choice else choice
    return make_spec(name=name or default_name, module=module, class_name=class_name)


def _service_profile(choice: str, service: SpeechService, chosen: str | None) -> Profile | None:
    """Return the chosen profile, or else the model's. Raise if it rules out an argument."""
    if chosen is None:
        # A user's server may answer to a vendor's model name, whatever model it has.
        profile = profile_of_model(service.model, choice if service.is_vendor else None)
    else:
        profile = None if chosen.lower() == "none" else find_profile(chosen, Path.cwd())
    if profile is None:
        return None
    if profile.service not in (None, choice):
        problem = f"is for system={profile.service}. Choose another"
    elif not (profile.clones or service.presets.voice):
        problem = "says that the model does not clone. Give one of its own voices with voice="
    elif refused := [name for name in profile.omit if service.options.get(name) is not None]:
        problem = f"says that the server refuses {refused[0]}. Remove it from --model_args"
    else:
        return profile
    raise InputError(
        f"system={choice},model={service.model}: the profile {profile} {problem}. If that is not "
        "this model's profile, give profile=none."
    )


def _import_system(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")


def _find_user_class(role: str, choice: str) -> tuple[str, str]:
    """Return the class's module, as a dotted name or a path, and its name."""
    module, _, class_name = choice.rpartition(":")
    if not module or not all(part.isidentifier() for part in class_name.split(".")):
        installed = {each.name: each for each in entry_points(group=ENTRY_POINTS)}
        if choice in installed:
            return installed[choice].module, installed[choice].attr
        known = ["files"] * (role == "system") + [*CLASSES, *SERVICES, *installed]
        remedy = "" if "." in choice else f"{suggest(choice, known)} "
        raise InputError(
            f"Unknown {role} '{choice}' in --model_args. {remedy}For a class of "
            "your own, give file.py:Class or package.module:Class."
        )
    if module == "__main__":
        raise InputError(f"{role}={choice}: move the class to a file of its own, and give that.")
    if not module.endswith(".py"):
        return module, class_name
    file = user_path(module).absolute()
    if not file.is_file():
        raise InputError(f"{role}={choice}: {file} does not exist. Check the path.")
    return str(file), class_name
