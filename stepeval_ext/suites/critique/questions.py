"""The seven steps, in one request or in two."""

from functools import partial

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest, Question
from stepeval_ext.core.scorecards import ScoringContext
from stepeval_ext.suites.critique import prompts
from stepeval_ext.suites.critique.dataset import ORIGINAL, expected_of
from stepeval_ext.suites.critique.expectations import Expectation
from stepeval_ext.suites.critique.replies import as_verdict, read_critique, steps_of

_LANGUAGES = {"en": "English", "zh": "Chinese", "english": "English", "chinese": "Chinese"}
_TYPICAL_STEP = "A sentence of about the usual length."


def language(item: Item) -> str:
    if not item.lang:
        return prompts.language_of(expected_of(item))
    code = item.lang.replace("_", "-").partition("-")[0]
    return _LANGUAGES.get(code, f"the language '{item.lang}'")


def critique(item: Item, clip: Clip, scoring: ScoringContext, blind: bool) -> dict[str, str]:
    """Each step's text."""

    def answer(name: str, prompt: prompts.Prompt) -> dict[str, str]:
        parts = prompt.parts(item.inputs[ORIGINAL], clip)
        question = Question(parts, wants_json=True, schema=prompt.schema)
        guess = as_verdict(dict.fromkeys(prompt.fields, _TYPICAL_STEP))
        ask = JudgeRequest(name, question, partial(read_critique, prompt), guess)
        return steps_of(scoring.verdict(ask).value)

    expected, spoken = expected_of(item), language(item)
    if not blind:
        return answer("critique", prompts.single_request(expected, spoken))
    heard = answer("description", prompts.describe_request(spoken))
    second = prompts.assess_request(expected, heard["difference"], heard["commonality"], spoken)
    return heard | answer("assessment", second)


def prompt_digest() -> str:
    expected = Expectation("DIFFERENCE", "")
    asked = (
        prompts.single_request(expected),
        prompts.describe_request(),
        prompts.assess_request(expected, "HEARD", "SHARED"),
    )
    return digest([[prompt.parts("ORIGINAL", "EDITED"), prompt.schema] for prompt in asked])
