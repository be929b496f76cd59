"""Judges, which answer questions about clips. To add one, add a file and a line in `JUDGES`."""

from collections.abc import Callable
from importlib.metadata import entry_points
from pkgutil import resolve_name

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.settings import SKIP, Settings
from stepeval_ext.judges.plugin import PluginJudge

ENTRY_POINTS = "stepeval.judges"
JUDGES = {
    "acoustic": "stepeval_ext.judges.acoustic:AcousticJudge",
    "classifier": "stepeval_ext.judges.classifier:ClassifierJudge",
    "dashscope": "stepeval_ext.judges.openai:DashScopeJudge",
    "gemini": "stepeval_ext.judges.gemini:GeminiJudge",
    "openai": "stepeval_ext.judges.openai:OpenAIJudge",
    "transformers": "stepeval_ext.judges.transformers:TransformersJudge",
}


def make_judge(settings: Settings, api_key: str | None = None) -> Judge | None:
    """Create the judge that the settings name, or None for `skip`.

    `api_key` takes precedence over the key in the environment.
    """
    if settings.judge == SKIP:
        return None
    if settings.judge_adapter and settings.judge != "transformers":
        raise InputError(
            f"judge_adapter is set, but judge={settings.judge} takes no adapter. Set "
            "judge=transformers, or judge_adapter=none."
        )
    if ":" in settings.judge and settings.judge.partition(":")[0].lower() not in JUDGES:
        return PluginJudge(settings)
    if settings.judge not in JUDGES:
        installed = {each.name.lower(): each for each in entry_points(group=ENTRY_POINTS)}
        if settings.judge in installed:
            return PluginJudge(settings, installed[settings.judge])
        remedy = suggest(settings.judge, [*JUDGES, *installed, SKIP])
        raise InputError(
            f"Unknown judge '{settings.judge}'. {remedy} A model's name goes in judge_model. "
            "For a class of your own, give file.py:Class."
        )
    build: Callable[[Settings, str | None], Judge] = resolve_name(JUDGES[settings.judge])
    return build(settings, api_key)
