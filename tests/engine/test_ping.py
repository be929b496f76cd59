"""The free call that tries a judge before any clip is made."""

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from tests.standins import gemini as google
from tests.standins import openai
from tests.support.commands import EMOTION, evaluate_system, scores
from tests.support.making import MARKER, logged

pytestmark = pytest.mark.usefixtures("rows", "quick_retries")
with_and_without_free_routes = pytest.mark.parametrize("free_routes", [True, False])


@pytest.fixture(params=["gemini", "vertex", "openai"])
def server(request, monkeypatch):
    with openai.OpenAI() if request.param == "openai" else google.Gemini() as server:
        server.unknown_models = ["misspelt"]
        for name, value in {
            "STEPEVAL_JUDGE": request.param.replace("vertex", "gemini"),
            "STEPEVAL_JUDGE_BASE_URL": server.url + "/v1" * (request.param == "openai"),
            "GOOGLE_GENAI_USE_VERTEXAI": str(request.param == "vertex"),
            "GOOGLE_API_KEY": google.KEY,
            "OPENAI_API_KEY": openai.KEY,
        }.items():
            monkeypatch.setenv(name, value)
        yield server


def make_one_clip(**settings):
    return evaluate_system(EMOTION, MARKER, {"iters": [0], **settings}, limit=1)


@with_and_without_free_routes
def test_a_wrong_key_or_model_is_found_before_any_clip(server, free_routes, monkeypatch):
    server.free_routes = free_routes
    with pytest.raises(InputError, match="has no misspelt"):
        make_one_clip(judge_model="misspelt")
    monkeypatch.setenv("GOOGLE_API_KEY", "wrong")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(InputError, match="refused the key"):
        make_one_clip()
    assert logged("generate", "edit") == server.calls == []


@with_and_without_free_routes
def test_a_judge_that_works_is_paid_for_its_questions_alone(server, free_routes):
    server.free_routes = free_routes
    assert scores(make_one_clip(), EMOTION)["coverage"] == 100
    urls = [url for url in server.urls if url != "/v1/models"]
    assert (len(server.calls), len(urls)) == (1, 2 if free_routes else 3)
    server.urls.clear()
    make_one_clip()
    assert set(server.urls) <= {"/v1/models"}


def test_an_address_where_nothing_listens_is_found_before_any_clip(monkeypatch):
    monkeypatch.setattr("stepeval_ext.engine.ping._PAUSE_SECONDS", 0)
    monkeypatch.setenv("GEMINI_API_KEY", google.KEY)
    with google.Gemini() as closed:
        pass
    with pytest.raises(IncompleteError, match=f"not answering.*{closed.url}"):
        make_one_clip(judge_base_url=closed.url)
    assert logged("generate", "edit") == []
