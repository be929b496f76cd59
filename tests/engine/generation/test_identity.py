"""What makes a system a new one, and what does not."""

import os
import shutil
import textwrap
import time
from pathlib import Path

import pytest

from stepeval_ext.engine.generation import inputs
from stepeval_ext.io import hashes
from tests.support.commands import EMOTION, evaluate_system, record_of, results_in, run, scores
from tests.support.making import BARE_PYTHON, MARKER_FILE, NO_JUDGE, said


def project(loads, top=""):
    """A system that says the word that the expression `loads` gives."""
    Path("lab").mkdir(exist_ok=True)
    source = f"""
        import glob, json, os, pathlib, subprocess, sys
        HERE = pathlib.Path(__file__).parent
        def read_in_c(path):
            import ctypes
            library, text = ctypes.CDLL(None), ctypes.create_string_buffer(99)
            library.read(library.open(str(path).encode(), 0), text, 99)
            return text.value.decode()
        {top}
        class Mine:
            def __init__(self, given=None):
                self.word = {loads}
            def generate(self, request):
                return [64 * byte for byte in self.word.strip().encode()] + [0] * 800, 16000
        """
    Path("lab/mine.py").write_text(textwrap.dedent(source))


def says(system="lab/mine.py:Mine", settings=None, **arguments):
    """What the system's clip says, and whether it was made now. The stored one is not checked."""
    settings = NO_JUDGE | {"reuse_clips": True} | (settings or {})
    results = evaluate_system(EMOTION, system, settings, limit=1, **arguments)
    return *said(results).values(), bool(record_of(results).spending.clips_made)


def write(files, word):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if not Path(name).exists() or "WORD" in text:
            Path(name).write_text(text.replace("WORD", word))


RUN = "subprocess.check_output({}, text=True)"
CHANGES = {
    "a file that it reads": ("(HERE / 'word').read_text()", {"lab/word": "WORD"}),
    "a file that a library reads": (
        "__import__('numpy').loadtxt('word.dat', str).item()", {"word.dat": "WORD"}
    ),
    "weights that its source names": ("read_in_c(HERE / 'm.onnx')", {"lab/m.onnx": "WORD"}),
    "a checkpoint that its config names": (
        "read_in_c(json.load(open('c.json'))['model'])",
        {"c.json": '{"model": "my weights/last"}', "my weights/last": "WORD"},
    ),
    "weights beside config.json": (
        "open('m/config.json').read() and read_in_c('m/model.' + 'safetensors')",
        {"m/config.json": "{}", "m/model.safetensors": "WORD"},
    ),
    "weights with the name of their config": (
        "open('m/v.onnx.json').read() and read_in_c('m/v.' + 'onnx')",
        {"m/v.onnx.json": "{}", "m/v.onnx": "WORD"},
    ),
    "a file that it maps for reading and writing": (
        "bytes(__import__('numpy').memmap('table')).decode()", {"table": "WORD"}
    ),
    "a shell script": (RUN.format("'sh say.sh', shell=True"), {"say.sh": "echo WORD"}),
    "a file that its script reads": (
        RUN.format("['sh', 'say.sh'], cwd='lab'"), {"lab/say.sh": "cat word", "lab/word": "WORD"}
    ),
    "a module that its script imports": (
        RUN.format("[sys.executable, '-SB', 'lab/say.py']"),
        {"lab/say.py": "import deep", "lab/deep.py": "print('WORD')"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_what_it_uses_makes_new_clips_and_is_named(rows, change, capsys):
    loads, files = CHANGES[change]
    project(loads)
    seen = []
    for word in ("old", "old", "new", "old"):
        write(files, word)
        seen.append(says())
    assert seen == [("old", True), ("old", False), ("new", True), ("old", False)]
    assert f"{list(files)[-1]} changed since the last run" in capsys.readouterr().err


def test_the_command_scores_the_changed_system_and_not_its_old_clips(rows, gemini):
    shutil.copy(MARKER_FILE, "marker.py")
    Path("mine.py").write_text(
        "from marker import Marker, saying\n"
        "class Mine(Marker):\n"
        "    def edit(self, request):\n"
        "        return super().edit(request) if open('right').read() else saying('wrong')\n"
    )
    command = "--tasks", EMOTION, "--model_args", f"system=mine.py:Mine,python={BARE_PYTHON}"
    for right, accuracy in (("yes", 100), ("", 0)):
        Path("right").write_text(right)
        run("lm_eval", *command, "--metadata", '{"iters": [1]}', "--output_path", "out")
        assert scores(results_in("out"), EMOTION)["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("top", "loads"),
    [
        ("WORD = os.getenv('SAY', 'unset')", "WORD"),
        ("", RUN.format("'echo ${SAY:-unset}', shell=True, env={**os.environ}")),
        ("os.environ.setdefault('SAY', 'unset')", "os.environ['SAY']"),
        ("", "'set' if 'SAY' in os.environ else 'unset'"),
        ("option = lambda name: os.getenv(name, 'unset')", "option('SAY')"),
    ],
)
def test_a_variable_that_it_reads_counts_and_no_other(rows, monkeypatch, top, loads):
    project(f"os.getenv('ACME_KEY', '') * 0 + {loads}", top)
    monkeypatch.setenv("SAY", "")
    monkeypatch.delenv("SAY")
    assert says() == ("unset", True)
    monkeypatch.setenv("OTHER", "1")
    monkeypatch.setenv("ACME_KEY", "rotated")
    assert says() == ("unset", False)
    monkeypatch.setenv("SAY", "set")
    assert says() == ("set", True)


def test_a_variable_counts_if_a_constant_names_it_and_not_if_it_is_only_set(rows, monkeypatch):
    project("os.environ[NAME]", "NAME = 'SAY'; os.environ['THREADS'] = '1'")
    for word, threads, made in (("a", "2", True), ("a", "3", False), ("b", "3", True)):
        monkeypatch.setenv("SAY", word)
        monkeypatch.setenv("THREADS", threads)
        assert says() == (word, made)


def install(name, version, code):
    for old in Path("site-packages").glob(f"{name}-*"):
        shutil.rmtree(old)
    metadata = f"Name: {name}\nVersion: {version}\n"
    write({f"site-packages/{name}-{version}.dist-info/METADATA": metadata}, "")
    Path(f"site-packages/{name}.py").write_text(code)
    shutil.rmtree("site-packages/__pycache__", ignore_errors=True)


def test_an_installed_package_counts_by_its_version(rows, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    project("acme.WORD", "import acme")
    install("acme", 1, "from acme_core import WORD")
    install("acme_core", 1, "WORD = 'one'")
    assert says(python=BARE_PYTHON) == ("one", True)
    install("acme_core", 2, "WORD = 'two'")
    assert says(python=BARE_PYTHON, settings={"ignore_changes": "acme_core"}) == ("one", False)
    assert says(python=BARE_PYTHON) == ("two", True)
    assert "package acme_core changed" in capsys.readouterr().err
    install("acme", 1, "WORD = 'edited'")
    assert says(python=BARE_PYTHON) == ("edited", True)


def test_a_program_on_the_path_counts_even_with_a_time_in_the_future(rows, monkeypatch):
    monkeypatch.setenv("PATH", str(Path("tools").absolute()), prepend=os.pathsep)
    project(RUN.format("'speak now', shell=True"))
    for word in ("old", "new"):
        write({"tools/speak": "#!/bin/sh\necho WORD"}, word)
        Path("tools/speak").chmod(0o755)
        os.utime("tools/speak", (4e9, 4e9))
        assert says(export_dir=".") == (word, True)


def test_weights_that_its_first_run_downloads_count(rows):
    download = "os.path.exists('w.pt') or open('w.pt', 'w').write('old' + ' ' * 10**7)"
    project("open('w.pt').read()", download)
    assert [says(), says()] == [("old", True), ("old", False)]
    Path("w.pt").write_text("new")
    assert says() == ("new", True)


def test_a_newer_checkpoint_in_a_folder_that_it_searches_counts(rows):
    project("open('saved/log', 'a').write('.') and open(max(glob.glob('saved/step*'))).read()")
    write({"saved/step1.pt": "first"}, "")
    assert says() == ("first", True)
    write({"saved/notes": "nothing"}, "")
    assert says() == ("first", False)
    write({"saved/step2.pt": "second"}, "")
    assert says() == ("second", True)


def test_an_optional_config_counts_when_it_appears_and_when_it_goes(rows):
    project("__import__('configparser').ConfigParser().read('my.ini') and 'with' or 'without'")
    for revision, first, then in ((1, "without", "with"), (2, "with", "without")):
        assert says(revision=revision) == (first, True)
        Path("my.ini").touch() if then == "with" else Path("my.ini").unlink()
        assert says(revision=revision) == (then, True)


def test_what_it_writes_is_no_input(rows):
    command = RUN.format("'date +%N > made; echo word', shell=True")
    project(f"open('log', 'a').write('.') and {command} + open('made').read() * 0")
    assert [says(), says(), says(revision=1), says(revision=1)] == [
        ("word", made) for made in (True, False, True, False)
    ]


@pytest.mark.parametrize(
    "save",
    [
        "open('memo', 'w').write(self.memo)",
        "open('new', 'w').write('.'); os.replace('new', 'memo')",
    ],
)
def test_a_cache_that_it_reads_first_and_writes_later_is_no_input(rows, save):
    Path("memo").write_text("0")
    Path("mine.py").write_text(
        "import os\n"
        "class Mine:\n"
        "    memo = open('memo').read()\n"
        "    def generate(self, request):\n"
        "        self.memo += '1'\n"
        f"        if len(self.memo) > 2: {save}\n"
        "        return [0.5, -0.5] * 400, 16000\n"
    )
    runs = (evaluate_system(EMOTION, "mine.py:Mine", NO_JUDGE, limit=2) for _ in range(2))
    assert [record_of(results).spending.clips_made for results in runs] == [2, 0]


def test_what_a_library_has_compiled_is_no_input(rows, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    code = "open(__path__[0] + '/__pycache__/f.nbi').read()"  # as numba does for librosa
    project("'word'", "import acme")
    for compiled, made in (("old", True), ("new", False)):
        files = {"acme/__init__.py": code, "acme/__pycache__/f.nbi": "WORD"}
        write({f"site-packages/{name}": text for name, text in files.items()}, compiled)
        assert says(python=BARE_PYTHON) == ("word", made)


def test_a_variable_that_only_the_standard_library_reads_does_not_count(rows, monkeypatch):
    project("__import__('argparse').ArgumentParser().parse_args([]) and os.path.expandvars('$SAY')")
    for language, word, made in (("en", "a", True), ("zh", "a", False), ("zh", "b", True)):
        monkeypatch.setenv("LANGUAGE", language)
        monkeypatch.setenv("SAY", word)
        assert says() == (word, made)


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("/share/home/me/my.yaml", True),
        ("/library/voices/my.yaml", True),
        ("/dev/shm/my.yaml", True),
        ("/run/media/me/disk/my.yaml", True),
        ("/usr/share/zoneinfo/UTC", False),
        ("/lib64/libc.so.6", False),
        ("/run/user/1000/bus", False),
        ("/dev/urandom", False),
        (os.path.expanduser("~/.triton/cache/kernel.json"), False),  # noqa: PTH111
    ],
)
def test_only_the_machines_own_folders_are_left_out(path, counts):
    assert counts != bool(inputs._MACHINE_FILES.match(path) or inputs._is_library_state(path))


def test_an_editors_file_counts_even_if_it_was_saved_while_the_generator_ran(rows):
    shutil.copy(MARKER_FILE, "marker.py")
    Path("two.py").write_text(
        "from marker import Speaker, saying\n"
        "class First(Speaker):\n"
        "    def generate(self, request):\n"
        "        open('word', 'w').write('old')\n"
        "        __import__('time').sleep(0.02)\n"
        "        return super().generate(request)\n"
        "class Second:\n"
        "    def edit(self, request):\n"
        "        return saying(open('word').read())\n"
    )
    settings, editor = NO_JUDGE | {"iters": [1], "reuse_clips": True}, "two.py:Second"
    for word in ("old", "new"):
        results = evaluate_system(EMOTION, "two.py:First", settings, limit=1, editor=editor)
        assert list(said(results).values()) == [word]
        Path("word").write_text("new")


def test_moving_or_touching_the_project_or_the_cache_makes_nothing(rows, monkeypatch, capsys):
    project("open(given).read() + (HERE / 'word').read_text() + open(os.environ['MORE']).read()")
    write({"lab/word": "b", "lab/more": "c", "models/last.pt": "a"}, "")

    def says_in(folder):
        monkeypatch.setenv("MORE", str(Path(folder, "lab/more").absolute()))
        given = str(Path(folder, "models/last.pt").absolute())
        return says(f"{folder}/lab/mine.py:Mine", given=given)

    assert says_in(".") == ("abc", True)
    os.utime("models/last.pt", (1e9, 1e9))
    assert says_in(".") == ("abc", False)
    Path("moved").mkdir()
    for folder in ("lab", "models", "cache"):
        shutil.move(folder, "moved")
    monkeypatch.setenv("STEPEVAL_CACHE_DIR", str(Path("moved/cache").absolute()))
    capsys.readouterr()
    assert says_in("moved") == ("abc", False)
    said_then = capsys.readouterr().err
    assert "reusing 1 stored clip of system=moved/lab/mine.py:Mine, the oldest made" in said_then
    assert "changed" not in said_then
    Path("moved/lab/word").write_text("B")
    assert says_in("moved") == ("aBc", True)


def test_a_copy_of_the_project_is_another_system_only_if_its_weights_differ(rows):
    project("read_in_c(HERE / 'model.onnx')")
    write({"lab/model.onnx": "base"}, "")
    shutil.copytree("lab", "tuned")
    assert [says(), says("tuned/mine.py:Mine")] == [("base", True), ("base", False)]
    Path("tuned/model.onnx").write_text("tuned")
    assert [says(), says("tuned/mine.py:Mine")] == [("base", False), ("tuned", True)]


def test_a_large_file_is_hashed_again_only_when_it_has_changed(rows, monkeypatch):
    project("'word'")
    checkpoint, opened, read = Path("large.pt"), [], hashes._read_and_hash
    monkeypatch.setattr(hashes, "_read_and_hash", lambda path: opened.append(path) or read(path))
    checkpoint.write_bytes(b"a" * 2**20)
    time.sleep(0.06)  # a file that has only just changed is not remembered
    assert says(given="large.pt") == ("word", True)
    assert checkpoint in opened
    opened.clear()
    assert says(given="large.pt") == ("word", False)
    assert checkpoint.name not in [path.name for path in opened]
    before = checkpoint.stat()
    checkpoint.write_bytes(b"b" * 2**20)
    os.utime(checkpoint, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert says(given="large.pt") == ("word", True)
