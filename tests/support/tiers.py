"""`pytest --quick`: the tests that fit in about a minute, on the install of `make check`."""

from importlib import import_module
from pathlib import Path

TESTS = Path(__file__).parents[1]
SLOW = TESTS / "slow.txt"
"""scripts/list_slow_tests.py writes it."""

# Tests that need more than that install, by their fixtures, and then by folder, file or name.
HEAVY_FIXTURES = {"chromium", "models"}
HEAVY = {
    "api/test_notebook.py",
    "engine/generation/test_returns.py::test_tensors_in_a_list_or_in_pieces",
    "engine/generation/test_workers.py::test_a_ray_address_that_nobody_answers_fails_at_once",
    "engine/test_measuring.py",
    "harness/test_wandb.py",
    "judges/test_classifier.py",
    "judges/test_llama_server.py",
    "judges/test_transformers.py",
    "listening/test_page_in_browser.py",
    "measures/test_added_metrics.py",
    "measures/test_distortions.py",
    "measures/test_emotions.py",
    "measures/test_models.py",
    "measures/test_networks.py",
    "measures/test_papers_models.py",
    "measures/test_real_packages.py",
    "measures/test_recognisers.py",
    "report/leaderboard/test_site.py",
    "report/test_page_in_browser.py",
    "stored/test_released_formats.py::test_a_store_and_its_index_of_clips_need_no_service_and_no_model",
    "suites/cloning/test_cv3.py",
    "suites/cloning/test_minimax.py",
    "suites/cloning/test_upstream_values.py",
    "suites/critique/training",
    "suites/emergent_tts/test_emergent_values.py::test_word_error",
    "suites/instruct_audio/test_instruct_speech.py",
    "suites/ming_edit/test_ming_runs.py",
    "suites/ming_edit/test_ming_values.py",
    "suites/seed_tts/test_seed_tts_runs.py",
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests of `make check`")


def pytest_load_initial_conftests(early_config):
    if early_config.known_args_namespace.quick:
        import_module("tests.support.base_install.sitecustomize")  # the same with any install


def pytest_ignore_collect(collection_path, config):
    if config.option.quick and collection_path in {TESTS / name for name in HEAVY}:
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if not config.option.quick:
        return
    names = HEAVY.union(SLOW.read_text(encoding="utf-8").split())
    quick, others = [], []
    for item in items:
        name = item.nodeid.removeprefix("tests/").partition("[")[0]
        is_left_out = name in names or HEAVY_FIXTURES.intersection(item.fixturenames)
        (others if is_left_out else quick).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = quick
