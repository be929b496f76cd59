"""A copy of EmergentTTS-Eval in upstream's layout, with our own prompts, and judges of pairs."""

import json
from pathlib import Path

from tests.support.benchmark import write_jsonl
from tests.support.clips import write_clip

TASK = "emergent_tts"
CATEGORIES = ("Emotions", "Questions", "Pronunciation")
PROMPTS = '''
raise SystemExit("this file must not be run")
class EmergentTextSpeech:
    ALL_DESCRIPTIONS = {DESCRIPTIONS}
    SYSTEM_PROMPT_JUDGER = "You compare two voices."
    USER_MESSAGE_WIN_RATE = """Text: {{{text_to_synthesize}}} \n    Kind: {{{text_category}}}
    {{{evaluation_criterion}}} → {"winner": int}
    """
    POST_AUDIO_1_MESSAGE = """
    The other:
    """
    CATEGORY_TO_CRITERION_MAP = {CRITERIA}
'''
_ALL = (*CATEGORIES, "Paralinguistics", "Foreign Words", "Syntactic Complexity")


def write_prompts(folder):
    text = PROMPTS.replace("{DESCRIPTIONS}", repr({name: f"Mind the {name}." for name in _ALL}))
    text = text.replace("{CRITERIA}", repr({name: f"Listen for {name}." for name in _ALL}))
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "prompts.py").write_text(text, encoding="utf-8")


def rows_of(count, categories=None):
    return [
        {
            "category": categories[n] if categories else CATEGORIES[n % 3],
            "text_to_synthesize": f"Line {n}.",
            "evolution_depth": n % 4,
            "language": "en",
        }
        for n in range(count)
    ]


def write_copy(rows):
    """As download_data.py leaves a clone. Each of the baseline's clips has the quality 5."""
    write_jsonl(Path("copy/data/emergent_tts_eval_data.jsonl"), rows)
    write_system("copy/data/baseline_audios", [5] * len(rows))


def write_system(folder, qualities, **options):
    """A quality of None leaves the clip out."""
    for n, quality in enumerate(qualities):
        if quality is not None:
            write_clip(Path(folder, f"{n}.wav"), f"{quality} {Path(folder).name} {n}", **options)


def reply(winner):
    words = dict.fromkeys(("reasoning_system_1", "reasoning_system_2", "system_comparison"), "…")
    return f"```json\n{json.dumps(words | {'score_1': 2, 'score_2': 2, 'winner': winner})}\n```"


def prefers_the_better(call):
    first, second = (says.split()[0] for says, _ in call.clips)
    return reply(0 if first == second else 1 if first > second else 2)


def prefers_the_first(call):
    return reply(1)
