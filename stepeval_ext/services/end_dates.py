"""The vendors' models that have ended or will end, and what to use in their place."""

from datetime import date
from urllib.parse import urlsplit

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.model_names import same_model

_VENDOR_HOSTS = ("googleapis.com", "api.openai.com")
_GEMINI = "Set judge_model=gemini-3.8-flash, the current judge"
_GPT_AUDIO = "Set judge_model=gpt-audio-1.5"
_OTHER_SERVER = (
    "Give base_url= and model= for another server with OpenAI's speech route, such as vllm-omni, "
    "or choose another system"
)
_END_DATES = {
    "gemini-2.5-pro": (date(2026, 12, 1), _GEMINI),
    "gemini-4-argon": (None, _GEMINI),  # it has ended, on a day that we do not know
    "gpt-4o-audio-preview": (date(2026, 5, 7), _GPT_AUDIO),
    "gpt-4o": (date(2027, 1, 14), _GPT_AUDIO),
    "gpt-audio-mini": (date(2027, 1, 20), _GPT_AUDIO),
    "gpt-4o-mini-tts": (date(2027, 1, 6), _OTHER_SERVER),
    "tts-1": (date(2027, 1, 6), _OTHER_SERVER),
    "tts-1-hd": (date(2027, 1, 6), _OTHER_SERVER),
}


def retirement(model: str) -> str | None:
    """Say that the model has ended, and what to do. Return None if it has not."""
    for name, (day, remedy) in _END_DATES.items():
        if same_model(name, model) and (not day or day <= date.today()):
            return f"{model} was retired{f' on {day}' if day else ''}. {remedy}"
    return None


def refuse_if_retired(model: str, endpoint: str) -> None:
    """Raise before a vendor is asked, since it may have another model answer under that name."""
    at_vendor = (urlsplit(endpoint).hostname or "").endswith(_VENDOR_HOSTS)
    if at_vendor and (message := retirement(model)):
        raise InputError(f"{message}.")
