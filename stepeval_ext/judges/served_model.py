"""Which model a server of one's own serves. llama-server answers to any model's name."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from json import dumps, loads
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.console import notice
from stepeval_ext.io.files import write_atomically
from stepeval_ext.services.openai import OpenAIClient


@dataclass(frozen=True)
class ServedModels:
    names: list[str]
    weights: list[Any]
    """What the server says of its only model's files, since two models may share a name."""

    @property
    def only(self) -> str | None:
        return self.names[0] if len(self.names) == 1 else None


def ask_server(client: OpenAIClient, settings: Settings) -> ServedModels | None:
    """Return what the server lists. If it is off, return what it listed last, if anything."""
    file = settings.cache_dir / "servers" / digest([client.endpoint, settings.judge_model])[:32]
    last = None
    with suppress(OSError, ValueError, TypeError):
        last = ServedModels(**loads(file.read_bytes()))
    if (models := client.list_models()) is None:
        if last and last.only:
            notice(f"{client.endpoint} did not list its models. Assuming {last.only}, as before.")
        return last
    served = ServedModels([str(model["id"]) for model in models], [])
    if served.only:
        # vLLM gives the path that it loaded, and llama-server the size of the weights.
        root, meta = models[0].get("root"), models[0].get("meta")
        sizes = [meta.get("n_params"), meta.get("size")] if isinstance(meta, dict) else []
        served.weights.extend(filter(None, [root != served.only and root, *sizes]))
    if served != last:
        write_atomically(file, dumps(asdict(served)).encode())
    return served
