"""Every answer of a judge and every reading of a measure, in SQLite."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.cache.locks import KeyLocks, file_lock, is_local
from stepeval_ext.io.files import require_writable

# Step N takes a store from schema version N to N + 1. Add steps; never edit one.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE answers (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            judge TEXT NOT NULL,
            reply TEXT NOT NULL,
            model TEXT NOT NULL,
            cut_short TEXT,
            text_tokens INTEGER NOT NULL,
            audio_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,
            created REAL NOT NULL
        )""",
        "CREATE INDEX answers_by_key ON answers (key)",
    ),
    ("CREATE TABLE measurements (key TEXT PRIMARY KEY, reading TEXT NOT NULL) WITHOUT ROWID",),
)
_BUSY_SECONDS = 120
_ENOUGH_ANSWERS = 20


def answer_key(judge: JudgeIdentity, question: Question) -> str:
    """Changing this makes users pay again for what they have."""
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
        }
    )


def measurement_key(measurement: MeasureRequest, version: int | None) -> str:
    instrument = measurement.spec
    model = instrument.model and instrument.model.name
    parts = [{"audio": p.sha256} if isinstance(p, Clip) else p for p in measurement.inputs]
    return digest([instrument.kind, version, model, dict(instrument.options), parts])


def require_cache_dir(folder: Path) -> None:
    require_writable(folder, "Set cache_dir (or STEPEVAL_CACHE_DIR) to a folder that you own.")


class Store:
    def __init__(self, folder: Path) -> None:
        require_cache_dir(folder)
        self.folder = folder
        self.path = folder / "store.sqlite"
        self._local = is_local(folder)
        # SQLite does not wait for a busy file while it changes the journal mode.
        with self._explained(), FileLock(folder / "store.lock"):
            # Calls are made on another thread, but never on two at once.
            self._db = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._migrate()
            self._db.execute(f"PRAGMA journal_mode = {'WAL' if self._local else 'DELETE'}")
            self._db.execute(f"PRAGMA synchronous = {'NORMAL' if self._local else 'FULL'}")
            # On a network disk one run goes at a time, so there is nobody to claim against.
            self._claims = KeyLocks(folder / "claims") if self._local else None

    def close(self) -> None:
        self._db.close()
        if self._claims:
            self._claims.close()

    def claim(self, key: str) -> bool:
        """False while another run is asking this very question."""
        with self._explained():
            return self._claims.take(key) if self._claims else True

    def release(self, key: str) -> None:
        if self._claims:
            self._claims.release(key)

    def usual_output_tokens(self, judge: JudgeIdentity) -> float | None:
        """The mean of this judge's latest answers, once there are enough to go by."""
        with self._explained():
            count, mean = self._db.execute(
                "SELECT count(*), avg(output_tokens) FROM (SELECT output_tokens FROM answers "
                "WHERE judge = ? AND output_tokens > 0 ORDER BY id DESC LIMIT 1000)",
                (str(judge),),
            ).fetchone()
        return float(mean) if count >= _ENOUGH_ANSWERS else None

    def answers(self, key: str) -> list[Answer]:
        """Oldest first. Unreadable replies are kept too, for a later parser."""
        with self._explained():
            rows = self._db.execute(
                "SELECT reply, model, cut_short, text_tokens, audio_tokens, output_tokens "
                "FROM answers WHERE key = ? ORDER BY id",
                (key,),
            ).fetchall()
        return [Answer(reply, model, Usage(*counts), cut) for reply, model, cut, *counts in rows]

    def add(self, key: str, judge: JudgeIdentity, answer: Answer) -> None:
        """Committed on return."""
        usage = answer.usage
        with self._explained():
            self._db.execute(
                "INSERT INTO answers (key, judge, reply, model, cut_short, text_tokens, "
                "audio_tokens, output_tokens, created) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    key,
                    str(judge),
                    answer.reply.encode(errors="replace").decode(),  # JSON can hold half a pair
                    answer.model,
                    answer.cut_short,
                    usage.text_tokens,
                    usage.audio_tokens,
                    usage.output_tokens,
                    time.time(),
                ),
            )

    def measurements(self, key: str) -> list[MeasureValue]:
        """The one reading, or none. A reading may itself be None."""
        with self._explained():
            rows = self._db.execute("SELECT reading FROM measurements WHERE key = ?", (key,))
            return [json.loads(reading) for (reading,) in rows]

    def add_measurement(self, key: str, reading: MeasureValue) -> None:
        with self._explained():
            self._db.execute(
                "INSERT OR IGNORE INTO measurements VALUES (?, ?)", (key, json.dumps(reading))
            )

    def add_clip(self, data: bytes, suffix: str) -> Path:
        return add_clip(self.folder, data, suffix)

    @contextmanager
    def sole_run(self, run_digest: str) -> Iterator[None]:
        """Wait for any other copy of this run. On a network disk, for any other run at all."""
        name = run_digest[:32] if self._local else "writer"
        other = "copy of this run" if self._local else "run on this network disk"
        with file_lock(self.folder, name, other):
            yield

    def _migrate(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self.path} has schema version {version}, and this stepeval reads up to "
                f"{len(MIGRATIONS)}. Upgrade stepeval, or set cache_dir to another folder."
            )
        for number, statements in enumerate(MIGRATIONS[version:], start=version + 1):
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    self._db.execute(statement)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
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
