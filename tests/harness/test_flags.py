"""Each of lm-eval's flags works or is refused."""

import argparse
import json
import shutil
from pathlib import Path

import pytest
from lm_eval._cli.run import Run

from stepeval_ext import InputError, evaluate
from stepeval_ext.harness import flags
from stepeval_ext.io.records import read_record
from stepeval_ext.services.local_models import best_device
from tests.support import commands
from tests.support.commands import EMOTION, record_of, results_in, run, the_error
from tests.support.making import MARKER, MARKER_FILE, NO_JUDGE, logged

SOURCE = """
from marker import Marker, log
class Mine(Marker):
    def __init__(self, gain=1.0, speaker: str = None, voice="", **more):
        super().__init__()
        log(call="arguments", gain=gain, speaker=speaker, voice=voice, **more)
    def generate_batch(self, requests):
        log(call="batch", size=len(requests))
        return list(map(self.generate, requests))
"""
TYPED = "gain=1.50,speaker=0.50,version=1.10,id=007,lang=nan,top_k=-1,lr=1e-3,top_p=0.90,steps=10"
TYPED += ",voice=1089,template=say-{text}"
ARRIVES = {
    "gain": 1.5, "speaker": "0.50", "version": "1.10", "id": "007", "lang": "nan", "top_k": -1,
    "lr": 0.001, "top_p": 0.9, "steps": 10, "voice": "1089", "template": "say-{text}",
}  # fmt: skip


def test_every_flag_of_lm_eval_is_decided():
    parser = Run(argparse.ArgumentParser().add_subparsers())._parser
    as_in_lm_eval = (
        "config tasks model model_args metadata limit samples output_path log_samples predict_only "
        "include_path verbosity write_out show_config wandb_args wandb_config_args trackio_args "
        "hf_hub_log_args trust_remote_code confirm_run_unsafe_code"
    ).split()
    done_by_our_cache = ["use_cache", "cache_requests"]
    as_settings = ["seed", "device", "batch_size", "max_batch_size"]
    refused = [*flags.FOR_TEXT_MODELS, *flags.REFUSED]
    decided = as_in_lm_eval + done_by_our_cache + as_settings + refused
    assert sorted(action.dest for action in parser._actions) == sorted([*decided, "help"])


def test_flags_and_arguments_reach_a_class(rows):
    def arrived():
        (entry,) = logged("arguments")
        return json.dumps({name: entry[name] for name in ARRIVES})

    shutil.copy(MARKER_FILE, "marker.py")
    Path("mine.py").write_text(SOURCE)
    system, settings = f"system=mine.py:Mine,{TYPED}", {"judge": "skip", "iters": [0]}
    run(
        "lm_eval", "--tasks", EMOTION, "--model_args", system, "--metadata", json.dumps(settings),
        "--batch_size", 3, "--seed", 7, "--output_path", "out", "--write_out", "--show_config",
        "--num_fewshot", 0, "--trust_remote_code", "--confirm_run_unsafe_code",
    )  # fmt: skip
    assert arrived() == json.dumps(ARRIVES)
    assert [entry["size"] for entry in logged("batch")] == [3, 3, 2]
    assert "|seed:7|" in results_in("out")["stepeval"]["signatures"][EMOTION]
    logged()
    again = evaluate(system, EMOTION, seed=7, **settings)
    assert (arrived(), read_record(again.path).spending.clips_made) == (json.dumps(ARRIVES), 0)


def test_a_seed_gives_other_requests_and_the_default_gives_the_usual_ones(rows):
    def seeds(**given):
        arguments = {"arguments": {"system": MARKER}, "settings": NO_JUDGE | {"reuse_clips": True}}
        task = record_of(commands.evaluate(EMOTION, None, limit=1, **arguments, **given)).tasks[0]
        return task.signature.seed, {entry["seed"] for entry in logged() if "seed" in entry}

    (none, usual), (shown, other) = seeds(), seeds(torch_random_seed=5)
    assert (none, shown, len(usual), len(other - usual)) == ("", "0,1234,5", 4, 4)
    assert seeds(random_seed=0, numpy_random_seed=1234) == ("", set())


def test_a_device_places_a_local_judge_and_a_wrong_one_is_refused_first(rows):
    Path("ear.py").write_text(
        "from stepeval_ext.services.local_models import best_device\n"
        "class Ear:\n"
        "    local = True\n"
        "    def answer(self, parts):\n"
        "        return 'sad' if best_device().type == 'meta' else 'fear'\n"
    )
    options = {"arguments": {"system": MARKER}, "settings": {"judge": "ear.py:Ear"}, "limit": 1}
    with pytest.raises(InputError, match=r"cuda:99 cannot be used.*--device"):
        commands.evaluate(EMOTION, None, device="cuda:99", **options)
    assert logged() == []
    outcome = (
        record_of(commands.evaluate(EMOTION, None, device="meta", **options)).tasks[0].outcomes
    )
    assert {verdict.value for each in outcome for verdict in each.verdicts.values()} == {"sad"}
    assert best_device().type != "meta"


@pytest.mark.parametrize(
    ("more", "world_size", "message"),
    [
        (["--gen_kwargs", "temperature=0"], "", "--gen_kwargs is only for a text_model. Give your"),
        (["--check_integrity"], "", "--check_integrity does not apply"),
        (["--model", "hf"], "", "text_model=hf"),
        ([], "8", "devices=0:1:2:3"),
    ],
)
def test_what_cannot_work_is_refused_with_the_right_way(
    rows, monkeypatch, more, world_size, message
):
    monkeypatch.setenv("WORLD_SIZE", world_size)
    done = run("lm_eval", "--tasks", EMOTION, "--model_args", f"system={MARKER}", *more, status=2)
    assert message in the_error(done)
