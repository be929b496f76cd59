import pytest

from tests.support.emergent import prefers_the_better, write_prompts


@pytest.fixture
def judge(gemini, quick_retries, monkeypatch):
    write_prompts("copy")
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "copy")
    gemini.script = prefers_the_better
    return gemini
