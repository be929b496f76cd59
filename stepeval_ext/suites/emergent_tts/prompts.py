"""Upstream's prompts, which are fetched and never run, and its reading of the judge's reply."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields

from stepeval_ext import sdk
from stepeval_ext.suites.common import pairs

PROMPT_FILE = "prompts.py"
UPSTREAM = sdk.PinnedRepository(
    "emergent-tts-eval",
    "boson-ai/EmergentTTS-Eval-public",
    commit="5764ace688b21095ef13dc83f4004853a280873b",
    sha256={PROMPT_FILE: "7dc1a2ed5b3ea1b7d61801d2a9c9bffb8d1fa68ec14b32cb85a0fa383da122a1"},
)
_SAMPLE_RATE = 16000
_KEYS = {"reasoning_system_1", "reasoning_system_2", "system_comparison", "score_1", "score_2"}
_WINNERS = {0: pairs.TIE, 1: pairs.FIRST, 2: pairs.SECOND}
# Upstream's thinking budget of 256 tokens is left out, since current models take none.
_SAMPLING: dict[str, object] = {"temperature": 0, "top_p": 0.9}
_NO_FILTERS = [
    {"category": f"HARM_CATEGORY_{name}", "threshold": "BLOCK_NONE"}
    for name in ("HATE_SPEECH", "HARASSMENT", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
]
_JUDGE_OPTIONS = {
    "gemini": _SAMPLING | {"safety_settings": _NO_FILTERS},
    "openai": _SAMPLING,
    "dashscope": _SAMPLING,
}
# Ours, for the rows of other tasks, which have none of upstream's categories.
_OTHER_CATEGORY = "General"
_OTHER_CRITERION = """
**Evaluation Dimension:**
    - How well the audio does what both systems were asked for, and how natural it sounds.
    - The words must be those of **text_to_synthesize**, unless that is empty. A word in square
      brackets is a sound to make, and must not be read aloud.
    - The row's other fields, which may say what else was asked for: {asked}

**Rating Scale:**
1: It does not do what was asked, or sounds clearly unnatural.
2: It does a part of what was asked, or sounds unnatural in places.
3: It does all that was asked, and sounds natural.

**Reasoning guidelines:**
    1. List what was asked for.
    2. Say, with timestamps, where the audio does that and where it does not.
"""


@dataclass(frozen=True)
class Prompts:
    """Each field has the name of upstream's constant."""

    all_descriptions: Mapping[str, str]
    category_to_criterion_map: Mapping[str, str]
    system_prompt_judger: str
    user_message_win_rate: str
    post_audio_1_message: str

    def question(self, item: sdk.Item, first: sdk.Clip, second: sdk.Clip) -> sdk.Question:
        category, criterion = item.label, self.category_to_criterion_map.get(item.label)
        if criterion is None:
            asked = item.what_is_asked.replace("\n", "; ") or "none."
            category, criterion = _OTHER_CATEGORY, _OTHER_CRITERION.format(asked=asked)
        values = {
            "{{{text_to_synthesize}}}": item.text,
            "{{{text_category}}}": category,
            "{{{evaluation_criterion}}}": criterion,
        }
        places = "|".join(map(re.escape, values))
        message = re.sub(places, lambda place: values[place[0]], self.user_message_win_rate)
        return sdk.Question(
            (message, first, self.post_audio_1_message, second),
            choices=pairs.CHOICES,
            system_prompt=self.system_prompt_judger,
            sample_rate=_SAMPLE_RATE,
        )


def read_prompts(settings: sdk.Settings) -> Prompts:
    if not (UPSTREAM.root(settings) / PROMPT_FILE).is_file():
        # A copy of the hub's data set has no prompts, and neither has another benchmark's.
        settings = settings.model_copy(update={"data_dir": None})
    path, found = UPSTREAM.file(PROMPT_FILE, settings), {}
    names = {each.name.upper(): each.name for each in fields(Prompts)}
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(sdk.read_text(path))):
            match node:
                case ast.Assign([ast.Name(name)], value) if name in names:
                    found[names[name]] = ast.literal_eval(value)
    if lacking := [name for name in names if names[name] not in found]:
        raise sdk.InputError(f"Cannot read {lacking[0]} from {path}. Restore the benchmark's file.")
    return Prompts(**found)


def pair_question(settings: sdk.Settings) -> pairs.PairQuestion:
    """Return the benchmark's question. It can be asked about the rows of any task."""
    prompts = read_prompts(settings)
    return pairs.PairQuestion(
        prompts.question, read_winner, sdk.digest(vars(prompts)), _JUDGE_OPTIONS
    )


def read_winner(reply: str) -> str | None:
    """As upstream, repair the JSON, and require all six keys although only one is scored."""
    import json_repair

    with suppress(ValueError, RecursionError):
        found = json_repair.loads(sdk.without_reasoning(reply))
        if isinstance(found, dict) and found.keys() >= _KEYS and found.get("winner") in (0, 1, 2):
            return _WINNERS[found["winner"]]
    return None
