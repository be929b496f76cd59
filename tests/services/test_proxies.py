"""Every client through a real proxy, pproxy, which speaks SOCKS5 and HTTP on loopback."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

import pproxy
import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.settings import Settings
from stepeval_ext.services.proxies import proxy_for
from stepeval_ext.suites.step_audio_edit.source import PROMPT_FILE, benchmark_file
from tests.standins import gemini, openai, speech
from tests.standins.downloads import FileServer
from tests.standins.server import LoopbackServer, free_port
from tests.support.benchmark import BENCHMARK
from tests.support.commands import EMOTION, evaluate, evaluate_system, scores
from tests.support.making import NO_JUDGE, said

pytestmark = pytest.mark.usefixtures("quick_retries")
JUDGES = {"gemini": (gemini.Gemini, ""), "openai": (openai.OpenAI, "/v1")}


class Proxy(LoopbackServer):
    """`log` has a line for each connection, with its protocol and where it went."""

    def __init__(self, login=""):
        self.log, self.address, self._login = [], f"127.0.0.1:{free_port()}", login

    async def _start(self):
        server = pproxy.Server(f"http+socks5://{self.address}#{self._login}".rstrip("#"))
        # By default it would remember that this address has logged in.
        options = {"rserver": [], "verbose": self.log.append, "authtime": -1}
        self._server = await server.start_server(options)

    async def _stop(self):
        self._server.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    def protocols_to(self, server):
        return {line.split()[0] for line in self.log if server.url.rpartition("/")[2] in line}


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(params=JUDGES)
def judge(request, emotion_rows, start, monkeypatch):
    kind, route = JUDGES[request.param]
    server = start(kind())
    monkeypatch.setenv("GEMINI_API_KEY", gemini.KEY)
    monkeypatch.setenv("OPENAI_API_KEY", openai.KEY)
    settings = {"judge": request.param, "judge_base_url": server.url + route, "iters": 0}
    server.judged = lambda **more: evaluate(EMOTION, settings=settings | more, limit=2)
    return server


@pytest.mark.parametrize(
    ("variable", "scheme", "login", "protocol"),
    [
        ("all_proxy", "socks5://", "", "socks5"),
        ("ALL_PROXY", "socks://", "", "socks5"),
        ("http_proxy", "socks5h://me:word@", "me:word", "socks5"),
        ("all_proxy", "http://", "", "http"),
        ("HTTP_PROXY", "me:word@", "me:word", "http"),
    ],
)
def test_a_judges_calls_go_through_the_proxy(
    judge, start, monkeypatch, variable, scheme, login, protocol
):
    proxy = start(Proxy(login))
    monkeypatch.setenv(variable, scheme + proxy.address)
    assert scores(judge.judged(), EMOTION)["accuracy"] == 100
    assert proxy.protocols_to(judge) == {protocol}
    # The list of models has a connection of its own, so one more must be the questions'.
    assert len(proxy.log) > judge.urls.count("/v1/models")


@pytest.mark.parametrize("hosts", ["localhost, 127.0.0.1", "127.0.0.0/8", "*"])
def test_no_proxy_sends_calls_past_it(judge, start, monkeypatch, hosts):
    proxy = start(Proxy())
    monkeypatch.setenv("all_proxy", f"socks://{proxy.address}")
    monkeypatch.setenv("no_proxy", hosts)
    assert scores(judge.judged(), EMOTION)["accuracy"] == 100
    assert proxy.log == []


@pytest.mark.parametrize("scheme", ["socks5", "http"])
@pytest.mark.parametrize(
    ("system", "kind", "variable", "route"),
    [
        ("openai", speech.OpenAISpeech, "OPENAI_API_KEY", "/v1"),
        ("minimax", speech.MiniMax, "MINIMAX_API_KEY", ""),
    ],
)
def test_a_speech_services_calls_go_through_the_proxy(
    rows, start, monkeypatch, scheme, system, kind, variable, route
):
    proxy, server = start(Proxy()), start(kind())
    monkeypatch.setenv("all_proxy", f"{scheme}://{proxy.address}")
    monkeypatch.setenv(variable, speech.KEY)
    voice = getattr(kind, "PRESET", "coral")
    results = evaluate_system(
        EMOTION, system, NO_JUDGE, base_url=server.url + route, voice=voice, limit=1
    )
    assert len(said(results)) == 1
    assert proxy.protocols_to(server) == {scheme}


@pytest.mark.parametrize("fault", ["off", "wrong password"])
def test_a_proxy_that_fails_is_named_without_its_password(judge, start, monkeypatch, fault):
    proxy = Proxy("me:other")
    if fault != "off":
        start(proxy)
    monkeypatch.setenv("all_proxy", f"socks5://me:secret-word@{proxy.address}")
    with pytest.raises(IncompleteError):
        judge.judged()
    (record,) = Path("cache/records").glob("*.json")
    detail = record.read_text(encoding="utf-8")
    assert f"through the proxy socks5://{proxy.address}" in detail
    assert "secret-word" not in detail


@pytest.mark.parametrize("proxy", ["socks4://127.0.0.1:9", "socks5://127.0.0.1", "http://:x"])
def test_a_proxy_that_cannot_be_used_is_refused(judge, monkeypatch, proxy):
    monkeypatch.setenv("all_proxy", proxy)
    with pytest.raises(InputError, match="socks5://HOST:PORT"):
        judge.judged()


def test_the_benchmarks_download_goes_through_a_socks_proxy(test_data, start, monkeypatch):
    proxy, server = start(Proxy()), start(FileServer(BENCHMARK))
    monkeypatch.setenv("all_proxy", f"socks://{proxy.address}")
    monkeypatch.setenv("STEPEVAL_DATA_URL", server.url)
    file = benchmark_file(PROMPT_FILE, Settings(cache_dir=Path("cache")))
    assert file.read_bytes() == (BENCHMARK / PROMPT_FILE).read_bytes()
    assert proxy.protocols_to(server) == {"socks5"}


def test_the_variable_of_an_addresss_scheme_comes_first(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:1")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    monkeypatch.setenv("no_proxy", "*.lab.test")
    addresses = ("https://a.test", "http://a.test", "https://gpu.lab.test")
    assert [*map(proxy_for, addresses)] == ["http://127.0.0.1:2", "socks5://127.0.0.1:1", None]
