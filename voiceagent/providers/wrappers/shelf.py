"""The phrase cache's disk tier. It is only a cache: damage is thrown away, and any other failure is a miss."""

import io
import json
import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np

from voiceagent.events import Word
from voiceagent.profile import Cache
from voiceagent.providers.protocols import Speech

log = logging.getLogger(__name__)

_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS phrases (
        voice TEXT, text TEXT, made REAL, used REAL, uses INTEGER, checksum INTEGER, speech BLOB,
        PRIMARY KEY (voice, text)
    );
"""
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_READONLY")


class Shelf:
    """Every method may block, and opens its own connection, so any thread or process may call it."""

    def __init__(self, path: Path, voice: str, settings: Cache, wall_time: Callable[[], float] = time.time) -> None:
        self._path, self._voice, self._settings, self._now = path, voice, settings, wall_time
        self._warned = False

    def get(self, text: str) -> list[Speech] | None:
        with suppress(_Unusable), self._open() as db:
            found = db.execute(
                "SELECT checksum, speech FROM phrases WHERE voice = ? AND text = ?", (self._voice, text)
            ).fetchone()
            if found and isinstance(found[1], bytes) and zlib.crc32(found[1]) == found[0]:
                return _unpack(found[1])
        return None

    def put(self, text: str, pieces: Sequence[Speech]) -> None:
        speech = _pack(pieces)
        row = self._voice, text, self._now(), self._now(), zlib.crc32(speech), speech
        with suppress(_Unusable), self._open() as db:
            db.execute("INSERT OR REPLACE INTO phrases VALUES (?, ?, ?, ?, 1, ?, ?)", row)
            db.execute(
                "DELETE FROM phrases WHERE rowid IN (SELECT rowid FROM phrases ORDER BY used DESC LIMIT -1 OFFSET ?)",
                (self._settings.disk_entries,),
            )

    def touch(self, text: str) -> None:
        with suppress(_Unusable), self._open() as db:
            update = "UPDATE phrases SET used = ?, uses = uses + 1 WHERE voice = ? AND text = ?"
            db.execute(update, (self._now(), self._voice, text))

    def most_used(self, count: int) -> list[str]:
        with suppress(_Unusable), self._open() as db:
            query = "SELECT text FROM phrases WHERE voice = ? AND uses > 1 ORDER BY uses DESC LIMIT ?"
            return [str(text) for (text,) in db.execute(query, (self._voice, count))]
        return []

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            with closing(sqlite3.connect(self._path, timeout=0.05)) as db, db:
                db.executescript(_SCHEMA)
                db.execute("DELETE FROM phrases WHERE made < ?", (self._now() - self._settings.disk_hours * 3600,))
                yield db
        except (OSError, ValueError, sqlite3.Error) as error:
            code = getattr(error, "sqlite_errorname", "")
            damaged = isinstance(error, sqlite3.Error) and not code.startswith(_PASSING)
            if damaged:
                with suppress(OSError):
                    self._path.unlink()
            if not self._warned and not code.startswith("SQLITE_BUSY"):
                self._warned = True
                state = "is damaged, and will be rebuilt" if damaged else "cannot be used"
                log.warning("The phrase cache %s %s: %s", self._path, state, error)
            raise _Unusable from error


class _Unusable(Exception):
    pass


def _pack(pieces: Sequence[Speech]) -> bytes:
    index = [(len(piece.samples), piece.rate, [astuple(word) for word in piece.words]) for piece in pieces]
    return b"".join([json.dumps(index).encode(), b"\n", *(piece.samples.astype("<i2").tobytes() for piece in pieces)])


def _unpack(speech: bytes) -> list[Speech]:
    file = io.BytesIO(speech)
    return [
        Speech(np.frombuffer(file.read(2 * count), "<i2").astype(np.int16), rate, tuple(Word(*word) for word in words))
        for count, rate, words in json.loads(file.readline())
    ]
