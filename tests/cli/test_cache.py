"""`stepeval cache`, on the caches of real runs."""

import json
import os
import shlex
import shutil
import time
import uuid
import zipfile
from pathlib import Path

import pytest

import stepeval_ext
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.io.records import read_record
from stepeval_ext.report.runs import read_run
from stepeval_ext.report.summary import spending_line
from tests.standins import speech
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import REPOSITORY
from tests.support.commands import EMOTION, STYLE, evaluate, evaluate_system, record_of, run, scores
from tests.support.making import MARKER, MARKER_FILE, NO_JUDGE, SPEAKER
from tests.support.marker import saying
from tests.support.records import stepeval

EXPORTED = REPOSITORY / "tests" / "stored" / "export_v1.zip"
DOCUMENT = "stepeval-run-1.json"
READS_A_FILE = """
from pathlib import Path
from marker import Speaker, saying

class Voice(Speaker):
    def generate(self, request):
        super().generate(request)
        return saying(f"{Path('mood.txt').read_text()} {request.id}")
"""


def cache(*arguments, status=0):
    return stepeval("cache", *arguments, "--json", status=status).json


def export(results, name="run.zip"):
    cache("export", results["stepeval"]["record"], "-o", name)
    return Path(name).absolute()


def clips_on_disk(folder="cache"):
    return set(Path(folder, "clips").rglob("*.wav"))


def playable(record):
    counts = stepeval("report", record, "-o", "report.html", "--json").json["clips"]
    return counts["playable"], sum(counts.values())


@pytest.fixture
def move_to(monkeypatch, tmp_path):
    """Go to another person's folder, with their own cache."""

    def move_to(name):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("STEPEVAL_CACHE_DIR", str(tmp_path / name / "cache"))

    return move_to


@pytest.fixture
def service(rows, gemini, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", speech.KEY)
    Path("prices.yaml").write_text("speech: {gpt-4o-mini-tts: {characters: 1000}}")
    monkeypatch.setenv("STEPEVAL_PRICES", str(Path("prices.yaml").absolute()))
    with speech.OpenAISpeech() as server:
        yield server


def run_hosted(service, limit=2, reuse_clips=True, **arguments):
    arguments = {"base_url": f"{service.url}/v1", "voice": "coral", "editor": MARKER, **arguments}
    settings = {"iters": [0, 2], "reuse_clips": reuse_clips}
    return evaluate_system(EMOTION, "openai", settings, limit=limit, **arguments)


def test_a_colleague_pays_nothing_and_the_report_plays(service, gemini, move_to, monkeypatch):
    theirs = run_hosted(service)
    file = export(theirs)
    shutil.rmtree("cache")
    before = len(service.spoken), len(gemini.urls)
    assert all(before)

    move_to("colleague")
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    imported = cache("import", file)
    record = read_record(Path(imported["record"]))
    assert playable(imported["record"]) == (4, 4)
    assert all(i.voice_audio.is_relative_to(Path.cwd() / "cache") for i in record.tasks[0].items)
    assert all(item.voice_audio.is_file() for item in record.tasks[0].items)
    ours = run_hosted(service)
    assert scores(ours, EMOTION) == scores(theirs, EMOTION)
    assert (record_of(ours).spending.usd, record_of(ours).spending.clips_made) == (0, 0)
    assert (len(service.spoken), len(gemini.urls)) == before
    assert "4 from the store (4 of them imported)" in spending_line(record_of(ours).spending)

    files = {p: p.read_bytes() for p in Path("cache/made-1").rglob("*") if p.is_file()}
    assert cache("import", file) == imported
    assert files == {p: p.read_bytes() for p in Path("cache/made-1").rglob("*") if p.is_file()}
    store = Store(Path("cache"))
    assert store._db.execute("SELECT count(*) FROM answers").fetchone() == (len(gemini.calls),)
    store.close()


def test_a_run_on_files_takes_its_clips_along(emotion_rows, gemini, move_to):
    results = evaluate(EMOTION, limit=2)
    file, clips = export(results), Path("clips").rename("moved").absolute()
    lacking = cache("export", results["stepeval"]["record"], "-o", "part.zip", status=1)
    assert len(lacking["missing"]) == 4
    move_to("colleague")
    assert playable(cache("import", file)["record"]) == (4, 4)
    evaluate(EMOTION, clips, limit=2)
    assert len(gemini.calls) == 4
    assert cache("prune", "--system", "clips", "--yes")["pay_again"]["verdicts"] == 0
    assert (clips_on_disk(), len(list(clips.rglob("*.wav")))) == (set(), 16)


class Checkpoint:
    def generate(self, request):
        if request.id.endswith("-1"):
            raise ValueError("too long")
        return saying(f"{request.target} {uuid.uuid4()}")


def run_checkpoints():
    """Two runs. The first has a record for each of two tasks, and one of those is partial."""
    for revision, task, limit in ((1, EMOTION, None), (1, STYLE, 3), (2, EMOTION, None)):
        options = {"limit": limit, "output_path": f"runs/{revision}", "protocol": "instructed"}
        stepeval_ext.evaluate(Checkpoint(), task, revision=revision, **options)
    return "runs/1", "runs/2"


def test_a_reader_repeats_several_runs_from_one_file(rows, gemini, move_to, monkeypatch):
    folders = run_checkpoints()
    table = stepeval("table", *folders, "--json").json
    assert any(each["failure_rate"] for each in table["runs"])
    file, calls = (
        Path(cache("export", *folders, "-o", "paper.zip")["file"]).absolute(),
        len(gemini.calls),
    )
    readme = zipfile.Path(file, "README.txt").read_text()
    assert "stepeval cache import paper.zip" in readme
    shutil.rmtree("cache")

    move_to("reader")
    monkeypatch.delenv("GEMINI_API_KEY")
    imported = cache("import", file)["runs"]
    assert stepeval("table", *(each["folder"] for each in imported), "--json").json == table
    for n, each in enumerate(imported, start=1):
        assert all(f"Checkpoint (revision={n})" in text for text in (readme, each["command"]))
    assert imported[0]["command"] in stepeval("cache", "import", file).stdout
    run(*shlex.split(imported[0]["command"]), "--output_path", "again")
    theirs, ours = (
        {task.name: (task.scores, task.signature) for task in read_run(Path(f)).record.tasks}
        for f in (imported[0]["folder"], "again")
    )
    assert (ours, len(ours), len(gemini.calls)) == (theirs, 2, calls)


def test_list_tells_checkpoints_apart(rows, gemini):
    run_checkpoints()
    listed = cache("list")
    names = [f"Checkpoint (revision={n})" for n in (1, 2)]
    assert [each["runs"] for each in listed["systems"]] == [[name] for name in names]
    ids = {run["name"]: run["systems"] for run in listed["runs"]}
    assert ids == {each["runs"][0]: [each["id"]] for each in listed["systems"]}
    assert stepeval("cache", "list").stdout.count(names[1]) == 2
    cache("prune", "--system", names[0], "--yes")
    assert [each["id"] for each in cache("list")["systems"]] == ids[names[1]]


def test_the_command_for_a_reader_takes_no_address_or_code_from_the_file(emotion_rows, gemini):
    path = Path(evaluate(EMOTION, limit=1)["stepeval"]["record"])
    record = json.loads(path.read_text())
    record["tasks"][0]["setup"]["settings"] |= {
        f"{EMOTION}.judge_base_url": "theirs.invalid",
        "judge_options": {"server": "https://theirs.invalid"},
        "judge": "theirs:Judge",
        "asr_model": "theirs.py:Recogniser",
        "emotion_model": "theirs",
        "baseline": "theirs",
        "judge_model": "qwen:latest",
        "songeval_python": "theirs",
        "speaker_model": "resemblyzer",
    }
    path.write_text(json.dumps(record))
    Path("theirs").mkdir()
    Path("theirs/config.yaml").touch()
    cache("export", path, "-o", "run.zip")
    (imported,) = cache("import", "run.zip")["runs"]
    assert "theirs" not in imported["command"]
    assert '"asr_model": "ASK_THE_AUTHOR"' in imported["command"]
    assert '"speaker_model": "resemblyzer"' in imported["command"]
    assert '"judge_model": "qwen:latest"' in imported["command"]


def test_the_second_format_of_an_export_still_opens():
    runs = cache("import", EXPORTED.with_name("export_v2.zip"))["runs"]
    table = stepeval("table", *(each["folder"] for each in runs), "--json").json
    assert [each["task"] for each in table["runs"]] == [EMOTION, EMOTION, STYLE]
    assert playable(runs[0]["folder"]) == (2, 2)


def run_voice(mood):
    if not Path("voice.py").exists():
        Path("voice.py").write_text(READS_A_FILE)
        shutil.copy(MARKER_FILE, "marker.py")
    Path("mood.txt").write_text(mood)
    os.utime("mood.txt", (0, 0))
    results = evaluate_system(EMOTION, "voice.py:Voice", {"protocol": "iterative"}, limit=1)
    (outcome,) = record_of(results).tasks[0].outcomes
    (verdict,) = outcome.verdicts.values()
    return results, verdict.value, record_of(results).spending.clips_made


def test_a_class_is_found_again_elsewhere_and_never_mixed_with_another_version(
    rows, gemini, move_to
):
    move_to("author")
    run_voice("sad")
    file = export(run_voice("happy")[0])  # found through the log of the first version
    Path("mood.txt").unlink()

    move_to("same")
    cache("import", file)
    assert run_voice("happy")[1:] == ("happy", 0)
    assert run_voice("angry")[1:] == ("angry", 1)

    move_to("other")
    run_voice("fear")
    assert "home/mood.txt" in cache("import", file)["conflicts"]
    assert run_voice("fear")[1:] == ("fear", 0)


def test_list_and_prune_tell_the_cost_that_the_next_run_then_pays(service, gemini):
    first = record_of(run_hosted(service, name="mine")).spending
    speech_usd = sum(len(each.text) for each in service.spoken) / 1000
    listed = cache("list")
    hosted, editor = sorted(listed["systems"], key=lambda each: each["clips"])
    assert (hosted["system"], hosted["clips"], editor["clips"]) == ("system=openai", 2, 4)
    assert (hosted["usd"], editor["usd"]) == (pytest.approx(speech_usd), 0)
    size = sum(path.stat().st_size for path in clips_on_disk())
    (run,) = listed["runs"]
    assert (run["system"], run["bytes"], run["verdicts"], run["usd"]) == (
        "mine",
        size,
        4,
        first.usd,
    )
    assert hosted["id"] in stepeval("cache", "list").stdout

    assert "add --yes" in stepeval("cache", "prune", "--system", "mine").stdout
    assert len(clips_on_disk()) == 6
    done = stepeval("cache", "prune", "--system", "mine", "--yes", "--json")
    assert "6 new clips" in done.stderr
    assert (done.json["bytes"], clips_on_disk(), cache("list")["runs"]) == (size, set(), [])
    again = done.json["pay_again"]
    assert (again["clips"], again["verdicts"]) == (6, 4)
    assert again["speech_usd"] + again["verdicts_usd"] == pytest.approx(first.usd)
    # The stand-in repeats its clips exactly, so their verdicts are still stored.
    second = record_of(run_hosted(service)).spending
    assert (second.clips_made, second.answers, second.usd) == (6, 0, pytest.approx(speech_usd))


def test_prune_keeps_what_other_runs_use_and_an_export_undoes_it(service):
    file = export(run_hosted(service, name="both"))
    run_hosted(service, limit=1, name="one")
    plan = cache("prune", "--system", "both", "--yes")
    assert (plan["clips"], plan["pay_again"]["verdicts"]) == (3, 2)
    assert record_of(run_hosted(service, limit=1)).spending.clips_made == 0
    cache("import", file)
    assert record_of(run_hosted(service)).spending.clips_made == 0
    editor = max(cache("list")["systems"], key=lambda each: each["clips"])
    assert cache("prune", "--system", editor["id"], "--yes")["clips"] == 4


def test_an_export_that_lacks_clips_does_not_replace_a_whole_one(service):
    results = run_hosted(service)
    whole = export(results).read_bytes()
    min(clips_on_disk()).unlink()
    refused = cache("export", results["stepeval"]["record"], "-o", "run.zip", status=1)
    assert "run.zip was left as it is" in refused["error"]
    assert Path("run.zip").read_bytes() == whole


class Sampling:
    def generate(self, request):
        return saying(f"{request.target} {uuid.uuid4()}")


def run_sampling(**settings):
    run = stepeval_ext.evaluate(Sampling(), EMOTION, revision=1, protocol="instructed", **settings)
    return {o.clip.path for o in read_record(run.path).tasks[0].outcomes}, run.path


@pytest.mark.parametrize("pruned", [1, 8])
def test_an_import_does_not_change_the_clips_that_runs_use(rows, pruned):
    old, record = run_sampling(judge="skip")
    cache("export", record, "-o", "old.zip")
    for path in sorted(old)[:pruned]:
        path.unlink()
    new, _ = run_sampling(judge="skip")
    assert cache("import", "old.zip")["own_clips"] == len(new - old) == pruned
    assert run_sampling(judge="skip")[0] == new


def test_prune_leaves_the_clips_of_a_running_job(rows, gemini):
    evaluate_system(EMOTION, SPEAKER, NO_JUDGE, limit=3)
    run_sampling(limit=4, judge="skip")
    plans = []

    def prune_and_answer(call):
        if not plans:
            # In another process, since the run's thread also redirects this one's output.
            done = run("stepeval", "cache", "prune", "--older-than", 0, "--yes", "--json")
            plans.append(json.loads(done.stdout))
        return repeat_the_clip(call)

    gemini.script = prune_and_answer
    clips, _ = run_sampling()
    assert (plans[0]["clips"], clips_on_disk()) == (3, {c.relative_to(Path.cwd()) for c in clips})
    assert len(gemini.calls) == 8
    assert cache("prune", "--older-than", 0, "--yes")["clips"] == 8


def test_age_counts_from_the_last_use(rows):
    def run(limit):
        evaluate_system(EMOTION, SPEAKER, NO_JUDGE, limit=limit)

    run(3)
    for path in Path("cache/runs-1").glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"logged": time.time() - 9e5}))
    run(1)
    assert [cache("prune", "--older-than", days)["clips"] for days in (11, 10, 0)] == [0, 2, 3]
    shutil.rmtree("cache/runs-1")  # as an earlier release left it
    os.utime(min(clips_on_disk()), (0, 0))
    assert cache("prune", "--older-than", 10, "--yes")["pay_again"]["unlogged_clips"] == 1
    assert len(clips_on_disk()) == 2
    assert "run its command again" in cache("export", "cache", "-o", "a.zip", status=2)["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prune", "--yes"], "Give --system"),
        (["prune", "--system", "nobody"], "has no system 'nobody'"),
        (["prune", "--older-than", "nan"], "number of days"),
        (["import", "absent.zip"], "Cannot read absent.zip"),
        (["import", __file__], "not a whole exported run"),
    ],
)
def test_bad_arguments(arguments, message):
    assert message in cache(*arguments, status=2)["error"]


def edited_export(change):
    with zipfile.ZipFile(EXPORTED) as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members[DOCUMENT])
    members[DOCUMENT] = None
    change(members, document)
    with zipfile.ZipFile("edited.zip", "w") as edited:
        for name, data in members.items():
            edited.writestr(name, data or json.dumps(document))
    return "edited.zip"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, d: m.update({"../outside.wav": b"x"}), "it holds '../outside.wav'"),
        (lambda m, d: m.update({min(m): b"other"}), "does not match its hash"),
        (lambda m, d: d["folders"][0].update(identity="../../outside"), "folders.0.identity"),
        (lambda m, d: d["folders"][0].update(alias="../../outside"), "folders.0.alias"),
        (lambda m, d: d["folders"][0].update(notes={"../../../outside": ""}), "folders.0.notes"),
        (lambda m, d: d["folders"][0]["entries"][0].update(sha256="../a"), "entries.0.sha256"),
        (lambda m, d: m.update({DOCUMENT: b'{"a":' + b"[" * 9999}), "recursion limit"),
        (lambda m, d: d.update(folders=[{}] * 500_000), "too many values for its size"),
        (lambda m, d: d.update(folders=[{}] * 500_000, more="x" * 10**7), "folders.0.identity"),
        (lambda m, d: m.update({"stepeval-run-3.json": m.pop(DOCUMENT)}), "Upgrade"),
    ],
)
def test_a_damaged_or_edited_file_is_refused(change, message):
    assert message in cache("import", edited_export(change), status=2)["error"]
    assert {path.name for path in Path().iterdir()} == {"cache", "edited.zip"}
    assert {path.name for path in Path("cache").iterdir()} <= {"clips"}


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("archive.MAX_DOCUMENT_BYTES", "json takes over"),
        ("archive.MAX_BYTES_OF_ALL_DOCUMENTS", "records take over"),
        ("importing.MAX_BYTES", "takes over"),
        ("importing._MAX_MEMBERS", "over 1 files"),
    ],
)
def test_a_file_past_a_limit_is_refused_before_anything_is_written(monkeypatch, limit, message):
    monkeypatch.setattr(f"stepeval_ext.engine.cache_commands.{limit}", 1)
    assert message in cache("import", EXPORTED, status=2)["error"]
    assert list(Path("cache").iterdir()) == []


def test_an_imported_record_names_no_file_outside_the_cache():
    def change(members, document):
        document["record"]["tasks"][0]["items"][0]["voice_audio"] = __file__

    record = read_record(Path(cache("import", edited_export(change))["record"]))
    assert record.tasks[0].items[0].voice_audio.is_relative_to(Path("cache").absolute())


def test_the_first_formats_of_an_export_and_of_the_log_still_open():
    record = cache("import", EXPORTED)["record"]
    assert playable(record) == (2, 2)
    shutil.rmtree("cache/runs-1")
    shutil.copytree(EXPORTED.with_name("runs-1"), "cache/runs-1")
    (run,) = cache("list")["runs"]
    assert (run["system"], run["verdicts"], run["imported"]) == ("gpt-4o-mini-tts", 2, False)
    assert cache("export", record, "-o", "again.zip")["verdicts"] == 2
