"""Every answer of a judge and every measurement, in SQLite."""

import json
import sqlite3
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, NamedTuple

from filelock import FileLock
from pydantic import Field, FiniteFloat

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.engine.cache.locks import KeyLocks, file_lock, is_local
from stepeval_ext.engine.cache.runs import RunKeys
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.migrations import migrate_store

_BUSY_SECONDS = 120
_DISCARDED = "the judge did not hear the clip"
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class AnswerRow(NamedTuple):
    """A row of the table `answers`, for copying to another store."""

    key: str
    judge: str
    reply: str
    model: str
    cut_short: str | None
    text_tokens: _Count
    audio_tokens: _Count
    output_tokens: _Count
    created: FiniteFloat


def answer_key(judge: JudgeIdentity, question: Question) -> str:
    """Return the key of a stored answer. Never change it: users would pay again."""
    if_given = {"system_prompt": question.system_prompt, "sample_rate": question.sample_rate}
    return digest(
        {
            "judge": [judge.name, judge.endpoint, judge.model, dict(judge.options)],
            "parts": [
                {"text": part} if isinstance(part, str) else {"audio": part.sha256}
                for part in question.parts
            ],
            "json": question.wants_json,
            "schema": question.schema,
            "choices": question.choices,
            "repeat": question.repeat,
            **{name: value for name, value in if_given.items() if value},
        }
    )


def measurement_key(request: MeasureRequest, version: int | None) -> str:
    """Return the key of a stored measurement. Never change it."""
    spec = request.spec
    inputs = [{"audio": p.sha256} if isinstance(p, Clip) else p for p in request.inputs]
    return digest([spec.kind, version, spec.model and spec.model.name, dict(spec.options), inputs])


def require_cache_dir(folder: Path) -> None:
    require_writable(folder, "Set cache_dir (or STEPEVAL_CACHE_DIR) to a folder that you own.")


class Store:
    def __init__(self, folder: Path) -> None:
        require_cache_dir(folder)
        self.folder = folder
        self.path = folder / "store.sqlite"
        self._used_answers: set[str] = set()
        self._used_measurements: set[str] = set()
        self._local = is_local(folder)
        self._thread_lock = threading.Lock()
        self._held_locks: set[str] = set()
        # SQLite does not wait for a busy file while it changes the journal mode.
        with self._access(), FileLock(folder / "store.lock"):
            self._db = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            migrate_store(self._db, self.path)
            self._db.execute(f"PRAGMA journal_mode = {'WAL' if self._local else 'DELETE'}")
            self._db.execute(f"PRAGMA synchronous = {'NORMAL' if self._local else 'FULL'}")
            # On a network disk one run judges at a time, so no locks on keys are needed.
            with_key_locks = self._local and sys.platform != "win32"
            self._key_locks = KeyLocks(folder / "claims") if with_key_locks else None

    def close(self) -> None:
        self._db.close()
        if self._key_locks:
            self._key_locks.close()

    @property
    def has_key_locks(self) -> bool:
        return self._key_locks is not None

    def take_used_keys(self) -> RunKeys:
        """Return the answers and measurements that were found or added since the last call."""
        keys = RunKeys(
            answers=sorted(self._used_answers), measurements=sorted(self._used_measurements)
        )
        self._used_answers, self._used_measurements = set(), set()
        return keys

    def try_lock(self, key: str) -> bool:
        """Lock a question. Return False if another run is asking it now."""
        with self._access():
            return self._key_locks.try_lock(key) if self._key_locks else True

    def unlock(self, key: str) -> None:
        if self._key_locks:
            self._key_locks.unlock(key)

    def output_tokens(self, judge: JudgeIdentity) -> list[int]:
        """Return the lengths of this judge's latest answers."""
        with self._access():
            rows = self._db.execute(
                "SELECT output_tokens FROM answers WHERE judge = ? AND output_tokens > 0 "
                "ORDER BY id DESC LIMIT 1000",
                (str(judge),),
            )
            return [tokens for (tokens,) in rows]

    def count_answers(self, judge: JudgeIdentity, since: float) -> int:
        """Return how many of this judge's answers were paid for here since a time."""
        with self._access():
            rows = self._db.execute(
                "SELECT count(*) FROM answers WHERE judge = ? AND created >= ? "
                "AND text_tokens + output_tokens > 0 AND NOT imported",
                (str(judge), since),
            )
            return int(rows.fetchone()[0])

    def answers(self, key: str) -> list[Answer]:
        """Return the answers, oldest first. Unparseable ones are kept too, for a later parser."""
        with self._access():
            rows = self._db.execute(
                "SELECT reply, model, cut_short, date(max(created, 0), 'unixepoch'), imported, "
                "text_tokens, audio_tokens, output_tokens FROM answers "
                "WHERE key = ? AND cut_short IS NOT ? ORDER BY id",
                (key, _DISCARDED),
            ).fetchall()
        if rows:
            self._used_answers.add(key)
        return [
            Answer(
                reply,
                model,
                Usage(*counts),
                cut,
                given=day and date.fromisoformat(day),
                imported=bool(imported),
            )
            for reply, model, cut, day, imported, *counts in rows
        ]

    def add_answer(self, key: str, judge: JudgeIdentity, answer: Answer) -> None:
        """Store an answer, and commit it."""
        usage = answer.usage
        self._used_answers.add(key)
        with self._access():
            self._db.execute(
                "INSERT INTO answers (key, judge, reply, model, cut_short, text_tokens, "
                "audio_tokens, output_tokens, created) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    key,
                    str(judge),
                    answer.reply.encode(errors="replace").decode(),  # JSON allows a lone surrogate
                    answer.model,
                    answer.cut_short,
                    usage.text_tokens,
                    usage.audio_tokens,
                    usage.output_tokens,
                    time.time(),
                ),
            )

    def discard_answers(self, keys: Iterable[str]) -> None:
        """Mark the answers as unusable. The rows stay, so that no import brings them back."""
        with self._access(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany(
                "UPDATE answers SET cut_short = ? WHERE key = ?", ((_DISCARDED, k) for k in keys)
            )

    def answer_rows(self, keys: Iterable[str]) -> list[AnswerRow]:
        query = f"SELECT {', '.join(AnswerRow._fields)} FROM answers WHERE key = ? ORDER BY id"
        with self._access():
            return [AnswerRow(*row) for key in keys for row in self._db.execute(query, (key,))]

    def add_answer_rows(self, rows: Iterable[AnswerRow]) -> None:
        """Add those that the store lacks. They come after its own, so no verdict changes."""
        names = AnswerRow._fields
        with self._access(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany(
                f"INSERT INTO answers (imported, {', '.join(names)}) "
                f"SELECT 1, :{', :'.join(names)} "
                "WHERE NOT EXISTS (SELECT 1 FROM answers "
                "WHERE key = :key AND reply = :reply AND created = :created)",
                (row._asdict() for row in rows),
            )

    def measurements(self, key: str) -> list[MeasureValue]:
        """Return a list with the stored value, or an empty one. The value itself may be None."""
        with self._access():
            rows = self._db.execute("SELECT reading FROM measurements WHERE key = ?", (key,))
            values = [json.loads(value) for (value,) in rows]
        if values:
            self._used_measurements.add(key)
        return values

    def add_measurement(self, key: str, value: MeasureValue) -> None:
        self._used_measurements.add(key)
        with self._access():
            self._db.execute(
                "INSERT OR IGNORE INTO measurements VALUES (?, ?)", (key, json.dumps(value))
            )

    @contextmanager
    def run_lock(self, work_digest: str) -> Iterator[None]:
        """Wait for any other run that does the same work, or on a network disk, for any other."""
        name = work_digest[:32] if self._local else "writer"
        holder = "copy of this run" if self._local else "run on this network disk"
        with ExitStack() as lock:
            if name not in self._held_locks:
                lock.enter_context(file_lock(self.folder, name, holder))
                self._held_locks.add(name)
                lock.callback(self._held_locks.remove, name)
            yield

    @contextmanager
    def _access(self) -> Iterator[None]:
        """Let one thread at a time use the database, and explain its errors."""
        try:
            with self._thread_lock:
                yield
        except (sqlite3.OperationalError, OSError) as error:
            raise IncompleteError(
                f"Cannot use the store {self.path}: {error}. Check that its disk has space and "
                "that you may write there, then run the same command again. Its answers are kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The store {self.path} is damaged: {error}. It was left as it is. Rescue its "
                "answers with sqlite3's .recover command, or set cache_dir to another folder."
            ) from error
