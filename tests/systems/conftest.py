from contextlib import ExitStack

import pytest

from tests.standins import speech
from tests.standins.speech import SERVICES
from tests.support.commands import EMOTION, evaluate_system
from tests.support.making import NO_JUDGE


@pytest.fixture
def serve(rows, quick_retries, monkeypatch):
    """Starts a stand-in, whose `make` runs the system against it."""

    def start(name):
        kind, variable, route = SERVICES[name]
        server = stack.enter_context(kind())
        monkeypatch.setenv(variable, speech.KEY)
        server.base_url = server.url + route
        server.make = lambda settings=None, task=EMOTION, **arguments: evaluate_system(
            task, name, NO_JUDGE | (settings or {}), base_url=server.base_url, **arguments
        )
        return server

    with ExitStack() as stack:
        yield start
