import gc
import os
import shutil
import signal
import sys
from pathlib import Path

import certifi
import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from hypothesis import HealthCheck, settings

from tests.standins.gemini import KEY, Gemini
from tests.support.benchmark import (
    BENCHMARK,
    FILES,
    TEST_DATA,
    benchmark_rows,
    read_jsonl,
    write_clips,
    write_jsonl,
)
from tests.support.commands import BASE_INSTALL, kill_started
from tests.support.generated_benchmark import write_benchmark

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already fill every core

# A shell's background job ignores Ctrl-C, and every command that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

NOBODY = "http://127.0.0.1:9"
MODELS = HF_HUB_CACHE  # read now, before any test moves it

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _one_certificate(tmp_path_factory):
    """Each new client would load every root certificate, which is slow. No test needs any."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    (path := tmp_path_factory.mktemp("ssl") / "one.pem").write_text(first + end)
    return path


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, _one_certificate):
    """Each test has its own folder and store, no key, and no address but loopback to call."""
    gc.freeze()  # or each run that frees a model would go through all of torch's objects
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            (
                "STEPEVAL_",
                "GEMINI_",
                "GOOGLE_",
                "OPENAI_",
                "DASHSCOPE_",
                "ELEVENLABS_",
                "MINIMAX_",
                "RAY_",
                "CUDA_",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STEPEVAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("STEPEVAL_DATA_URL", NOBODY)
    for name in ("GOOGLE_GEMINI", "GOOGLE_VERTEX", "OPENAI", "DASHSCOPE"):
        monkeypatch.setenv(f"{name}_BASE_URL", NOBODY)
    # Without a file to read, Google's library would look for a cloud's metadata server.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
    monkeypatch.setenv("SSL_CERT_FILE", str(_one_certificate))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.chdir(tmp_path)
    # Commands run as on a base install. With torch there, lm-eval takes four times as long.
    monkeypatch.setenv("PYTHONPATH", str(BASE_INSTALL), prepend=os.pathsep)
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)  # runs pip list
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("stepeval_ext.engine.generation.supervisor.PAUSES", [0] * 5)
    yield
    kill_started()


@pytest.fixture
def models(isolated, monkeypatch):
    """The small models that `make test` has downloaded, and no others."""
    monkeypatch.setenv("HF_HUB_CACHE", MODELS)


@pytest.fixture
def extras(models, monkeypatch):
    """Commands see the extras too."""
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].partition(os.pathsep)[2])


@pytest.fixture(scope="session")
def test_data():
    if not BENCHMARK.is_dir():
        reason = f"the test data is not in {TEST_DATA}: see docs/development.md"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return TEST_DATA


@pytest.fixture
def real_benchmark(test_data, monkeypatch):
    """The real rows, as data_dir."""
    monkeypatch.setenv("STEPEVAL_DATA_DIR", str(BENCHMARK))
    return BENCHMARK


@pytest.fixture(scope="session")
def _generated(tmp_path_factory):
    return write_benchmark(tmp_path_factory.mktemp("benchmark"))


@pytest.fixture
def benchmark(_generated, monkeypatch):
    """As data_dir, a generated stand-in with the benchmark's shape and size."""
    monkeypatch.setenv("STEPEVAL_DATA_DIR", str(_generated))
    return _generated


@pytest.fixture(scope="session")
def _small_copy(_generated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    shutil.copytree(_generated / "script", folder / "script")
    (folder / "prompt_audios").symlink_to(_generated / "prompt_audios")
    for name in FILES.values():
        rows = read_jsonl(_generated / "data" / f"{name}.jsonl")
        speakers = {row["lang"]: row["speaker"] for row in rows}.values()
        labels = sorted({row["task_sub"] for row in rows})[:2]
        cells = [
            [row for row in rows if (row["speaker"], row["task_sub"]) == (speaker, label)][:2]
            for speaker in speakers
            for label in labels
        ]
        write_jsonl(folder / "data" / f"{name}.jsonl", [row for cell in cells for row in cell])
    return folder


@pytest.fixture
def small(_small_copy, monkeypatch):
    """As data_dir, eight generated rows of each subset: two languages, two labels, two texts."""
    monkeypatch.setenv("STEPEVAL_DATA_DIR", str(_small_copy))
    return _small_copy


@pytest.fixture
def gemini(monkeypatch):
    with Gemini() as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        yield server


@pytest.fixture
def emotion_rows(small):
    """The eight rows of `small`, with their clips in clips/iter_0 and clips/iter_1."""
    rows = benchmark_rows("emotion", small)
    write_clips(Path("clips"), rows, [0, 1])
    return rows


@pytest.fixture
def quick_retries(monkeypatch):
    """For runs inside the test's process."""
    monkeypatch.setattr("stepeval_ext.engine.scheduling.retry._FIRST_BACKOFF", 0.005)
    monkeypatch.setattr("stepeval_ext.engine.scheduling.rate_limit.FIRST_RATE", 100)


@pytest.fixture
def rows(small, monkeypatch):
    """The eight emotion rows of `small`, for the marking system to make."""
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    return benchmark_rows("emotion", small)
