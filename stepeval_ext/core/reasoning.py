"""Telling a model's reasoning from its answer, by the marks that models put around it."""

import re

_WORDS = r"think|thought|reason|analys|reflect|scratch|monologue|rationale|思考|推理|分析"
_NAME = rf"[\w:-]{{0,20}}(?:{_WORDS})[\w:-]{{0,20}}"
# How reasoning starts, and how it ends.
_TOKENS = (
    (r"\[think(?:ing)?\]", r"\[/think(?:ing)?\]"),  # Mistral
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|channel>", r"<channel\|>"),  # Gemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (r"<\|channel\|>analysis", r"<\|channel\|>final"),  # gpt-oss
    (rf"<\|(?:begin|start)_{_NAME}\|>", rf"<\|end_{_NAME}\|>"),
    (r"<\|think\|>", r"<\|(?:/think|content)\|>"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    (r"\A\s*here is my thought process:", r"here is my response:"),  # Granite
    (r"\A\s*thinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama
)
# The same, where the end alone may also close something else.
_BLOCKS = (
    (rf"<(?P<tag>{_NAME})(?: [^<>]*)?>", r"</(?P=tag)>"),
    (r"<details[^<>]*reasoning[^<>]*>", r"</details>"),  # Open WebUI
    (rf"```(?:{_WORDS})\w*\n", r"\n```(?!\w)"),
)
_FLAGS = re.DOTALL | re.IGNORECASE
_REASONING = re.compile(
    "|".join(rf"{start}.*?(?:{end}|\Z)" for start, end in (*_TOKENS, *_BLOCKS)), _FLAGS
)
# A chat template may supply the opening mark, and some models mark only their answer.
_ANSWER_START = re.compile(
    rf"</{_NAME}>|<(?:final_)?(?:answer|response)>|assistantfinal|\[begin final response\]|"
    + "|".join(end for _, end in _TOKENS),
    _FLAGS,
)
_OTHER_TOKENS = re.compile(
    r"<\|\w+\|>|<\w+\|>|</(?:(?:final_)?answer|response|s)>|<end_of_turn>|\[end final response\]",
    _FLAGS,
)
_ONLY_AN_ANSWER = re.compile(
    r"(```\w*)?\s*(\{([^{}]|\{[^{}]*\})*\}|(\w+[:：] ?)?[\"*]*\w+[\"*.。]*)\s*(```)?"
)


def without_reasoning(reply: str) -> str:
    """Return the last part of a reply that is not reasoning, or "" if all of it is."""
    rest = _ANSWER_START.split(_REASONING.sub("\0", reply))[-1]
    parts = _OTHER_TOKENS.sub("", rest).split("\0")
    # Markdown may be around the reasoning too.
    return next((part for part in reversed(parts) if re.search(r"\w", part)), "")


def is_reasoning_mark(token: str) -> bool:
    """Return whether a tokenizer's special token starts or ends reasoning."""
    return bool(_REASONING.match(token) or _ANSWER_START.match(token))


def is_only_an_answer(text: str) -> bool:
    """Return whether the text is one JSON object or one word, with no reasoning around it."""
    return bool(_ONLY_AN_ANSWER.fullmatch(text.strip()))
