"""What `asr_model` names: a model and its languages, or a user's own class."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import FULL_PRECISION, LocalModel
from stepeval_ext.io.files import user_path
from stepeval_ext.services import funasr_models
from stepeval_ext.services.local_models import config_file, find_model
from stepeval_ext.services.user_class import (
    USER_CLASS,
    UserClass,
    describe_error,
    explain_errors,
    import_class,
)

SETTING = "asr_model"
_QWEN_LANGUAGES = set(
    "ar cs da de el en es fa fi fil fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tr vi yue "
    "zh".split()
)
_NOT_LIMITED = ("", "en")
"""Every recogniser whose languages are known has English, and "" lets it detect the language."""


def find_recogniser(given: str, cache_dir: Path) -> LocalModel:
    """Identify a model as `find_model` does, or else a class by its source."""
    if not USER_CLASS.fullmatch(given) or user_path(given).is_dir():
        return find_model(SETTING, given, cache_dir)
    module, _, class_name = given.rpartition(":")
    if given.endswith(".py"):
        raise InputError(f"{SETTING}={given} names no class. Write {given}:YourClass.")
    if module.endswith(".py"):
        given = f"{user_path(module).absolute()}:{class_name}"
    return LocalModel(SETTING, _name(given, _import(given)), user_class=given)


def at_precision(model: LocalModel, precision: str) -> LocalModel:
    """Return the model at this precision, if it is of a kind that stepeval can set it for."""
    if precision == FULL_PRECISION or model.user_class or funasr_models.is_recogniser(model):
        return model
    return replace(model, name=f"{model.name}+{precision}", precision=precision)


def require_language(model: LocalModel, lang: str) -> None:
    """Raise an InputError if the model is known to lack the language. Loads no weights."""
    if lang in _NOT_LIMITED or (known := languages(model)) is None or lang in known:
        return
    only = "knows only English, and " if known == {"en"} else ""
    raise InputError(
        f"{model} {only}cannot transcribe '{lang}', which some rows are in. Give an {SETTING} "
        "that can, or choose the other rows with lang. openai/whisper-large-v3 has 100 languages."
    )


class UserRecogniser:
    """An instance of the user's class, which has `transcribe(path, lang)`."""

    def __init__(self, model: LocalModel) -> None:
        assert model.user_class
        self._model, found = model, _import(model.user_class)
        if _name(model.user_class, found) != model.name:
            raise InputError(f"The code of {model} changed during the run. Run the command again.")
        with explain_errors(f"{SETTING}={model.user_class} could not be loaded"):
            self._instance = found.value()

    def transcribe(self, clip: Clip, lang: str) -> str:
        try:
            text = self._instance.transcribe(str(clip.path), lang)
        except Exception as error:
            raise RuntimeError(f"{self._model} raised {describe_error(error)}") from error
        if not isinstance(text, str):
            raise InputError(
                f"{self._model}: transcribe returned {type(text).__name__}. Return the text as a "
                'str, or "" if there are no words.'
            )
        return text


def _import(choice: str) -> UserClass:
    with explain_errors(f"{SETTING}={choice} could not be imported"), redirect_stdout(sys.stderr):
        found = import_class(SETTING, choice)
    if not callable(getattr(found.value, "transcribe", None)):
        raise InputError(f"{SETTING}={choice} has no method transcribe(path, lang). Add one.")
    return found


def _name(choice: str, found: UserClass) -> str:
    """`revision` lets a class say that its weights or its service have changed."""
    revision = str(getattr(found.value, "revision", ""))
    code = digest([found.source_digest, found.version, revision])
    return f"{found.module_name}:{choice.rpartition(':')[2]}@{code[:12]}"


@cache
def languages(model: LocalModel) -> set[str] | None:
    """Return None if the model does not list them."""
    if model.name == funasr_models.PARAFORMER:
        return {"en", "zh"}
    if model.user_class or funasr_models.is_recogniser(model):
        return None
    kind = _config(model, "config.json").get("model_type")
    if kind == "qwen3_asr":
        return _QWEN_LANGUAGES
    rules = _config(model, "generation_config.json") if kind == "whisper" else {}
    if not rules.get("is_multilingual", True):
        return {"en"}
    return {token.strip("<|>") for token in rules.get("lang_to_id", ())} or None


def _config(model: LocalModel, name: str) -> dict[str, Any]:
    """If the file cannot be had, the download or the loading of the model says why."""
    try:
        return dict(json.loads(config_file(model, name).read_bytes()))
    except Exception:  # noqa: BLE001 (the hub's client has many kinds)
        return {}
