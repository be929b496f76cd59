"""InstructTTSEval's question to the judge, and its scores."""

from dataclasses import replace

from stepeval_ext import sdk
from stepeval_ext.suites.instruct_tts_eval.dataset import KINDS, instruction

PROMPT_FILE = "eval/eval_prompt.txt"
UPSTREAM = sdk.PinnedRepository(
    "instruct-tts-eval",
    "KexinHUANG19/InstructTTSEval",
    commit="b7e4120c7cee179a3ce1b99819cf13d8e6f199ce",
    sha256={PROMPT_FILE: "3d4b2a49f86606eb18fab9bc862e4e417d3b23f4a19150ebfd5ffe85208dcd70"},
)
CONSISTENCY = sdk.Metric(
    "consistency",
    higher_is_better=True,
    low=0,
    high=100,
    failure_value=0,
    averaged_over=("label",),
    margin=5,
)
_PLACEHOLDER = "<此处插入待评测的语音风格描述>"
_ANSWER_KEY = "一致性"
_LISTENERS_QUESTION = {
    "en": "Does the way of speaking match this description?",
    "zh": "说话的方式与这段描述相符吗？",
}
_LISTENERS_CHOICES = {"true": {"en": "Yes", "zh": "相符"}, "false": {"en": "No", "zh": "不相符"}}
_NO_FILTERS = [
    {"category": f"HARM_CATEGORY_{name}", "threshold": "BLOCK_NONE"}
    for name in ("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
]
_JUDGE_OPTIONS: dict[str, dict[str, object]] = {
    "gemini": {"temperature": 0, "safety_settings": _NO_FILTERS},
    "openai": {"temperature": 0},
    "dashscope": {"temperature": 0},
}


def judge_metric(context: sdk.TaskContext, item_set: sdk.ItemSet) -> sdk.Scorecard:
    path = UPSTREAM.file(PROMPT_FILE, context.settings)
    template = sdk.read_text(path)
    if _PLACEHOLDER not in template:
        raise sdk.InputError(f"{path} lacks {_PLACEHOLDER}, where the instruction goes. Add it.")

    def request(item: sdk.Item, clip: sdk.Clip) -> sdk.JudgeRequest:
        prompt = template.replace(_PLACEHOLDER, instruction(item))
        question = sdk.Question((prompt, clip), choices=("true", "false"))
        reworded = sdk.ListenerQuestion(_LISTENERS_QUESTION, _LISTENERS_CHOICES, instruction(item))
        return sdk.JudgeRequest(
            "consistency",
            question,
            parse_reply,
            controls_may_share=("false",),
            for_listeners=(reworded,),
        )

    def one_kind(kind: str) -> sdk.Criterion:
        metric = replace(CONSISTENCY, name=kind.lower(), averaged_over=())
        return replace(
            sdk.judged_criterion(metric, request, _value),
            missing_input=lambda item: None if item.label == kind else f"the label {kind}",
        )

    overall = replace(
        sdk.judged_criterion(CONSISTENCY, request, _value),
        missing_input=lambda item: None if item.label in item.details else "an instruction",
    )
    # The criteria make the same request, so a clip is judged only once.
    return sdk.Scorecard(
        (overall, *map(one_kind, KINDS)),
        headline=(CONSISTENCY.name,),
        prompt_digest=sdk.digest(template),
        judge_options=_JUDGE_OPTIONS,
    )


def parse_reply(reply: str) -> str | None:
    return sdk.read_boolean(reply, _ANSWER_KEY)


def _value(item: sdk.Item, verdict: str) -> float:
    return 100.0 * (verdict == "true")
