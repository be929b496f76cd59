"""Messages between stepeval and a worker: a line of JSON, then any blocks of bytes."""

from __future__ import annotations

import json
from typing import IO, Any, Dict, List, Tuple

Message = Tuple[Dict[str, Any], List[bytes]]
GREETING = b"stepeval worker ready\n"
"""Marks the start of the messages. A start-up script may print other text before it."""


def write(stream: IO[bytes], message: Message) -> None:
    fields, blocks = message
    stream.write(json.dumps([fields, [len(block) for block in blocks]]).encode() + b"\n")
    for block in blocks:
        stream.write(block)
    stream.flush()


def read(stream: IO[bytes]) -> Message | None:
    """Read a message. Returns None if the other side has closed, even in mid-message."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    fields, sizes = json.loads(line)
    blocks = [stream.read(size) for size in sizes]
    return (fields, blocks) if sum(map(len, blocks)) == sum(sizes) else None
