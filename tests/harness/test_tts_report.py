"""configs/tts_report.yaml, on a few rows of each task."""

import json
from pathlib import Path

from tests.support.benchmark import write_jsonl
from tests.support.commands import record_of, results_in, run
from tests.support.emergent import write_prompts
from tests.support.making import SPEAKER, logged


def test_a_model_that_only_generates_is_asked_for_every_task(rows):
    write_prompts("copy")
    Path("copy/eval").mkdir()
    Path("copy/eval/eval_prompt.txt").write_text("<此处插入待评测的语音风格描述>", encoding="utf-8")
    settings = {"manifest": "sample", "emergent_tts.data_dir": "copy"}
    for lang, text in {"en": "Hello.", "zh": "你好。"}.items():
        write_jsonl(Path(f"{lang}.jsonl"), [{"id": lang, "text": text, "APS": "Slowly."}])
        task = f"instruct_tts_eval_{lang}"
        settings |= {f"{task}.manifest": f"{lang}.jsonl", f"{task}.data_dir": "copy"}
    flags = "--model_args", f"system={SPEAKER}", "--metadata", json.dumps(settings)
    run("lm_eval", "--config", "configs/tts_report.yaml", *flags, "--limit", 1, "--predict_only")

    tasks = {task.name: task for task in record_of(results_in("runs/tts_report")).tasks}
    assert len(tasks) == len(logged("generate")) == 3 + 2 + 1 + 3 + 1 + 4
    instructed = [name for name, task in tasks.items() if task.signature.protocol == "instructed"]
    assert {name.rpartition("_")[0] for name in instructed} == {"step_audio_edit"}
    assert len(instructed) == 3
    assert all({"dnsmos", "utmos"} <= {m.name for m in task.metrics} for task in tasks.values())
