"""Serving a listening test over HTTP: the files of `site`, and two calls that its page makes."""

import socket
from collections.abc import Awaitable, Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

from aiohttp import web
from filelock import FileLock, Timeout
from pydantic import BaseModel, StringConstraints, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import notice, pluralize, warn
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.records import first_problem
from stepeval_ext.listening.key import SITE_FOLDER, Key, read_key
from stepeval_ext.listening.listeners import Listeners, RefusedError

MAX_REQUEST_BYTES = 16_384
_LOCK_FILE = ".serve.lock"

# \p{C} are the control and invisible characters.
_Listener = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\p{C}]+$")
]


class _Call(BaseModel):
    listener: _Listener
    test: str | None = None
    """The id in the page's manifest."""


class _Start(_Call):
    languages: list[str]
    chosen: bool = False
    """Whether the listener has just changed them. Otherwise a known listener keeps theirs."""
    unsent: list[str] = []


class _Answer(_Call):
    trial: str
    answer: str


def serve(
    folder: Path, host: str, port: int, completion_code: str | None, started: Callable[[str], None]
) -> None:
    """Serve the test until Ctrl-C. `started` is called with its address."""
    key = read_key(folder)
    require_writable(folder, "The answers are saved there, so copy the test to another place.")
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder} is being served already. Stop that server first.") from None
    with lock, _listen(host, port) as listening:
        api = _Api(key, Listeners(folder, key, completion_code))
        address = f"[{host}]" if ":" in host else host
        url = f"http://{address}:{listening.getsockname()[1]}/"
        web.run_app(
            _application(folder / SITE_FOLDER, api),
            sock=listening,
            print=lambda _: started(url),
            shutdown_timeout=1,
            auto_decompress=False,
        )
        notice(f"stopped. {api.progress()}")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot serve on {host}, port {port}: {error.strerror}. Give another --port or --host."
        ) from error


class _Api:
    """Nothing is awaited between reading the state and changing it, so calls need no lock."""

    def __init__(self, key: Key, listeners: Listeners) -> None:
        self._key, self._listeners = key, listeners

    async def start(self, request: web.Request) -> web.Response:
        asked = _Start.model_validate_json(await request.read())
        self._listeners.prepare_for(asked.test)
        self._listeners.start(
            asked.listener, asked.languages, _now(), unsent=asked.unsent, may_change=asked.chosen
        )
        return web.json_response(self._share(asked.listener))

    async def answer(self, request: web.Request) -> web.Response:
        given = _Answer.model_validate_json(await request.read())
        self._listeners.prepare_for(given.test)
        is_new = self._listeners.answer(given.listener, given.trial, given.answer, _now())
        if is_new and self._listeners.code(given.listener):
            notice(f"{given.listener} finished. {self.progress()}")
        counts = self._listeners.answered(given.listener)[given.trial] == given.answer
        return web.json_response({**self._share(given.listener), "counts": counts})

    def _share(self, listener: str) -> dict[str, object]:
        """Every reply says all this, since the listener may have gone on with another device."""
        assignment = self._listeners.assignments[listener]
        return {
            "languages": assignment.languages,
            "trials": assignment.trials,
            "answered": list(self._listeners.answered(listener)),
            "code": self._listeners.code(listener),
        }

    def progress(self) -> str:
        started = self._listeners.assignments
        finished = sum(self._listeners.code(listener) is not None for listener in started)
        done = self._listeners.trials_done(_now())
        return (
            f"{finished:,} of {pluralize(len(started), 'listener')} finished; "
            f"{done:,} of {pluralize(len(self._key.trials), 'trial')} "
            f"have their {pluralize(self._key.answers_per_trial, 'answer')}."
        )


def _now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def _application(site: Path, api: _Api) -> web.Application:
    async def index(request: web.Request) -> web.FileResponse:
        return web.FileResponse(site / "index.html")

    async def mode(request: web.Request) -> web.Response:
        return web.Response(text="const SERVED = true;", content_type="text/javascript")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[_replies])
    app.router.add_get("/", index)
    app.router.add_get("/mode.js", mode)
    app.router.add_post("/api/start", api.start)
    app.router.add_post("/api/answer", api.answer)
    # It answers Range requests, and follows no path or link out of the folder.
    app.router.add_static("/", site)
    return app


@web.middleware
async def _replies(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    # A page of another site cannot send this type without a CORS header, which is never set.
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Send application/json.")
    try:
        response = await handler(request)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=first_problem(error)) from None
    except RefusedError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except ConnectionError:
        raise web.HTTPBadRequest(text="The request broke off.") from None
    except OSError as error:
        warn(f"Could not save: {error.strerror}. Free some space; the pages will send again.")
        raise web.HTTPServiceUnavailable(text="The server could not save this.") from None
    response.headers["Cache-Control"] = "no-cache"  # a later test may have the same address
    return response
