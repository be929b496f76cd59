"""Writes the folder that test_releases.py checks later code against. At a release's commit, run:

    pytest tests/stored/write_release.py

It runs under pytest for the fixtures that isolate it. Never write an earlier folder again.
"""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import soundfile

from tests.support import releases
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import run
from tests.support.sounds import write_sounds

SYSTEM = """
import array, json, wave

class Voice:
    def __init__(self, speech):
        with wave.open(speech) as file:
            self.speech = list(array.array("h", file.readframes(file.getnframes())))

    def generate(self, request):
        return self.say(request, "plain")

    def edit(self, request):
        return self.say(request, request.target)

    def say(self, request, label):
        names = "id text lang voice_text seed instruction kind target context audio_text iteration"
        with open("requests.jsonl", "a") as log:
            print(json.dumps([getattr(request, n, None) for n in names.split()]), file=log)
        if request.id == "sad-ann-1" and getattr(request, "iteration", 0) == 2:
            return [0] * 800, 16000
        return [64 * byte for byte in f"{label} {request.id}".encode()] + [0] + self.speech, 16000
"""
# An installed class has no path in its identity.
CLASS = "--model_args system=site-packages/voice.py:Voice,speech=speech.wav"
MEASURED = (
    "--tasks seed_tts_en,seed_tts_zh,audiorole,my_step_audio_edit_emotion,my_seed_tts_en,"
    "my_audiorole,my_instruct_audio_speech,my_audio_edit_critique --include_path mine --metadata "
    "manifest=sample measures=true iters=0:1 asr_model=openai/whisper-tiny "
    "speaker_model=resemblyzer emotion_model=openai/whisper-tiny dtw=true critique_form=blind "
    "my_seed_tts_en.manifest=meta.lst my_audiorole.manifest=turns.jsonl "
    "my_instruct_audio_speech.manifest=speech.jsonl my_audio_edit_critique.manifest=edits.jsonl"
)
SAMPLES = (
    "--tasks step_audio_edit,instruct_audio_speech,instruct_audio_music,audio_edit_critique "
    "--metadata manifest=sample instruct_audio_speech.skip_metrics=wer "
    "audio_edit_critique.judge=skip"
)
HOSTED = (
    "--tasks step_audio_edit_emotion --metadata judge=openai iters=0:1 "
    "--model_args system=openai,voice=coral,editor=dsp"
)
FILES = "--tasks step_audio_edit --model_args system=files,path=clips"
TRAIN = "pairs=pairs output=out/train model=tests/tiny lora_rank=1 stepwise_epochs=1"
# Not `signal`: the bytes of its MP3 copies depend on the version of the encoder.
CHECKS = "--checks people,itself,words"
JUDGED = "out/judge-emotion/judged.jsonl"


def paid(name, line, **more):
    """A command that fills the store. It writes in out/NAME."""
    folder = f"out/{name}"
    return {name: {"line": line.replace("OUT", folder), "writes": folder, **more}}


def free(name, line, **more):
    command = {"line": f"stepeval {line} --json".replace("OUT", f"out/{name}"), **more}
    return {name: command | ({"writes": f"out/{name}"} if "OUT" in line else {})}


COMMANDS = {
    **paid("class", f"lm_eval {SAMPLES} {CLASS} --output_path OUT"),
    **paid("files", f"lm_eval {FILES} --model stepeval --output_path OUT"),
    **paid("hosted", f"stepeval run {HOSTED} --output_path OUT"),
    **paid("measured", f"lm_eval {MEASURED} {CLASS},name=measured --output_path OUT", extras=True),
    **paid("judge-emotion", f"stepeval judge emotion.jsonl emotion --output {JUDGED} --json"),
    **paid("judge-tags", "stepeval judge paralingustic.jsonl --output OUT/judged.jsonl --json"),
    **paid("audit", f"stepeval audit labels.jsonl --against {JUDGED} {CHECKS} --json"),
    **free("judge-no-store", f"judge emotion.jsonl --output {JUDGED} --cache_dir empty"),
    **free("audit-run", "audit out/files style --checks itself"),
    **free("score-emotion", f"score {JUDGED}"),
    **free("score-tags", "score out/judge-tags/judged.jsonl"),
    **free("compare", "compare out/class out/files --paper"),
    **free("gate", "gate out/class --baseline out/class --max_drop accuracy=5"),
    **free("gate-fails", "gate out/files --baseline out/files --floor accuracy=99", status=1),
    **free("report", "report out/class out/files -o report.html"),
    **free("leaderboard", "leaderboard out -o site"),
    **free("calibrate", "calibrate out/measured --ratings ratings.csv -o OUT/weights.json"),
    **free("pairs", "pairs sounds/clips.jsonl sounds/events.jsonl -o OUT --count 4"),
    **free("train", f"train configs/train_judge.yaml {TRAIN}", extras=True),
    **free("estimate", f"estimate --tasks step_audio_edit {CLASS} --metadata "
           "judge_model=gemini-4-neon --calls_per_minute 5 --calls-per-minute 5"),
    **free("fetch", "fetch"),
}  # fmt: skip
SETTINGS = {
    "data_dir": "benchmark", "cache_dir": "cache", "judge": "gemini",
    "judge_model": "gemini-3.8-flash", "judge_adapter": "none", "judge_base_url": releases.ADDRESS,
    "tier": "standard", "thinking_level": "low", "num_workers": 2, "prices": "prices.yaml",
    "iters": [0], "protocol": "iterative", "min_coverage": 90, "budget_usd": 5,
    "allow_missing": True, "clip_timeout": 60, "retry_failed": True, "measures": False,
    "asr_model": "a/b", "speaker_model": "a/b", "aesthetics_model": "a/b", "max_wer": 10,
    "manifest": "sample", "skip_metrics": [], "emotion_model": "a/b", "dtw": True,
    "songeval": "result.json", "songeval_python": "python", "critique_form": "blind",
    "critique_weights": "out/calibrate/weights.json", "caption_model": "a/b",
    "fluency_model": "detector.ckpt",
}  # fmt: skip
RESULTS_KEYS = ("results", "groups", "versions", "higher_is_better", "n-samples", "stepeval")
SUBCOMMANDS = (
    "judge score compare audit report leaderboard gate calibrate pairs train estimate fetch"
)


def write_benchmark():
    """Its own few rows, and not the other tests' stand-in, which is free to change."""
    labels = {"emotion": ["happy", "sad"], "style": ["child", "whisper"]}
    prompts = {
        name: {"labels": each, "prompt": f"Name the {name} in JSON: {' or '.join(each)}."}
        for name, each in labels.items()
    }
    prompts["paralinguistic"] = {
        "tag_map": {"[Sigh]": "[叹气]"},
        "prompt_template": "Rate from 1 to 3: {translated_generated_text}\n{checklist_for_prompt}",
    }
    checklist = {"at_start": "{tag} first", "after_context": "{tag} after {context}"}
    checklist |= {"line": "{number}) {check}", "no_tags": "Nothing"}
    write_json(Path("benchmark/script/gemini_prompt.json"), prompts)
    write_json(Path("benchmark/script/checklist.json"), checklist)
    speakers = {"ann": ("en", "Room {} is free{}."), "bo": ("zh", "{}号房间空着{}。")}
    for task, targets in {**labels, "paralingustic": ["[Sigh]", "[Uhm]"]}.items():
        rows, made = [], []
        for speaker, (lang, text) in speakers.items():
            voice = {"prompt_audio": f"prompt_audios/{speaker}.wav", "prompt_text": "Hello."}
            shutil.copy("speech.wav", write_clip(Path("benchmark", voice["prompt_audio"]), ""))
            for k, (label, n) in enumerate((label, n) for label in targets for n in range(2)):
                name = f"{label}-{speaker}-{n}"
                row = {"id": f"{label}-{speaker}-idx" if task == "style" else name, **voice}
                row |= {"speaker": speaker, "lang": lang, "task": task, "task_sub": label}
                rows.append(row | {"gen_text": text.format(k, f" {label}" * ("[" in label))})
                for iteration in range(2):
                    clip = Path(f"clips/iter_{iteration}/{name}.wav")
                    write_clip(clip, f"{label} {name} {iteration}")
                    made.append(rows[-1] | {"audio_path": str(clip)})
        write_jsonl(Path(f"benchmark/data/{task}.jsonl"), rows)
        write_jsonl(Path(f"{task}.jsonl"), made)
        if task == "emotion":
            write_jsonl(Path("labels.jsonl"), [row | {"label": row["task_sub"]} for row in made])


def write_inputs():
    speech, rate = soundfile.read(next(REPOSITORY.glob("stepeval_ext/**/ljspeech-0.flac")))
    soundfile.write("speech.wav", speech[: int(1.2 * rate)], rate)
    os.utime("speech.wav", (10**9, 10**9))  # the class's identity holds this time
    write_benchmark()
    Path("site-packages").mkdir()
    Path("site-packages/voice.py").write_text(SYSTEM)
    prices = ("gemini-3.8-flash", "gemini-4-neon", "gpt-audio-1.5")
    write_json(Path("prices.yaml"), {"models": {m: {"input": 1, "output": 4} for m in prices}})
    # A user's copies of the shipped tasks. Together they name every !function target.
    Path("mine").mkdir()
    for file in REPOSITORY.glob("tasks/*/*.yaml"):
        if f"my_{file.stem}," in MEASURED.replace(" ", ","):
            Path("mine", file.name).write_text(file.read_text().replace("\ntask: ", "\ntask: my_"))
    Path("meta.lst").write_text("one|Hello.|speech.wav|I found the keys.\n")
    turn = {"id": "turn", "character": "Ann", "context": "At home.", "lang": "en"}
    turn |= {"voice_audio": "speech.wav", "question_audio": "speech.wav"}
    write_jsonl(Path("turns.jsonl"), [turn])
    line = {"id": "line", "description": "A sad woman.", "text": "I found it.", "gender": "female"}
    write_jsonl(Path("speech.jsonl"), [line | {"recording": "speech.wav"}])
    edits, ratings = [], ["id,effectiveness,preservation"]
    for n in range(21):  # the fewest that `calibrate` takes
        sound, scene = ("bell", "horn", "loud bell")[n % 3], ("Rain falls", "Wind blows")[n % 2]
        original = write_clip(Path(f"originals/{n % 7}.wav"), str(n % 7), seconds=0.5)
        edit = {"id": f"e{n}", "original_audio": str(original), "edit_type": "add"}
        edit |= {"instruction": f"Add a {sound}", "original_caption": scene}
        edits.append(edit | {"target_caption": f"{scene} and a {sound} sounds"})
        ratings.append(f"e{n},{1 + n % 5},{1 + n % 4}")
    write_jsonl(Path("edits.jsonl"), edits)
    Path("ratings.csv").write_text("\n".join(ratings) + "\n")
    write_sounds(Path("sounds"), clips=3, events=6, seconds=0.25)
    run("stepeval", *"pairs sounds/clips.jsonl sounds/events.jsonl -o pairs --count 4".split())


def write_models(folder, monkeypatch):
    """Adds a tiny model to train. It has a hub name, so a finished run opens without it."""
    from tests.support.audio_lm import save_tiny_model

    repository = folder / "models--tests--tiny"
    save_tiny_model(repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    for model in Path(os.environ["HF_HUB_CACHE"]).glob("models--*"):
        (folder / model.name).symlink_to(model)
    monkeypatch.setenv("HF_HUB_CACHE", str(folder))


def write_json(path, document, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, ensure_ascii=False, **options) + "\n", encoding="utf-8")


def pack(archive, paths):
    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT) as tar:
        for file in sorted(f for path in paths for f in (path, *path.rglob("*")) if f.is_file()):
            assert str(Path.cwd()).encode() not in file.read_bytes(), file
            tar.add(file, filter=lambda m: m.replace(uid=0, gid=0, uname="", gname="", deep=False))


def keep_output(release):
    """Copy the files that the commands wrote, without this machine's paths."""
    for file in shutil.copytree("out", release / "out").rglob("*.json*"):
        if file.name.startswith("results_"):  # the rest is lm-eval's, and describes the machine
            results = releases.read_json(file)
            write_json(file, {key: results[key] for key in RESULTS_KEYS if key in results})
        text = file.read_text(encoding="utf-8").replace(str(Path.cwd()), "<root>")
        file.write_text(text.replace(str(REPOSITORY), "<repository>"), encoding="utf-8")


def flags_of(subcommand):
    """Each spelling, and whether it takes a value."""
    options = run("stepeval", subcommand, "--help").stdout.partition("\nOptions:")[2]
    found = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S)?", options, re.MULTILINE)
    return {flag: bool(value) for flags, value in found for flag in flags.split(", ")}


def test_write_release(models, monkeypatch, tmp_path_factory):
    git = ["git", "-C", REPOSITORY, "rev-parse", "--short=7", "HEAD"]
    (release := releases.STORED / subprocess.check_output(git, text=True).strip()).mkdir()
    write_inputs()
    pack(release / "inputs.tar.xz", [path for path in Path().iterdir() if path.name != "cache"])
    write_models(tmp_path_factory.mktemp("hub"), monkeypatch)
    with releases.services(monkeypatch) as server:
        for command in COMMANDS.values():
            releases.run_command(command, server)
        pack(
            release / "cache.tar.xz",
            [Path("cache", n) for n in ("store.sqlite", "made-1", "clips")],
        )
    keep_output(release)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in COMMANDS.items())
    (release / "commands.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    flags = {name: flags_of(name) for name in SUBCOMMANDS.split()}
    write_json(release / "names.json", {"flags": flags, "settings": SETTINGS}, indent=1)
