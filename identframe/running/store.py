"""Finished runs on disk, in one SQLite file."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from identframe.errors import InputError, listing
from identframe.models.base import Model
from identframe.models.simulators.blocks import Block
from identframe.running.dispatch import LOST
from identframe.running.guard import TIMED_OUT
from identframe.running.identity import NAMES, fingerprint

APPLICATION_ID = 0x69646631  # "idf1", which SQLite keeps in the file's header
NAME_IN_FOLDER = "runs.sqlite"
# The same design on another machine may differ in the last digits of exp and log.
SAME_POINT = 1e-12
BUSY_SECONDS = 2.0  # a study that was just killed may still hold the file
# A write outlives a kill at once, and a power cut once it is flushed, which is slow.
FLUSH_SECONDS = 1.0
_FLOAT = "<f8"

_SCHEMA = f"""
BEGIN;
CREATE TABLE parts (name TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE design (theta BLOB);
CREATE TABLE runs (
    theta BLOB, derivatives INTEGER, layout TEXT, y BLOB, jacobian BLOB,
    reason TEXT, seconds REAL, timeout REAL, UNIQUE (theta, derivatives)
);
PRAGMA application_id = {APPLICATION_ID};
COMMIT;
"""


@dataclass(frozen=True)
class Store:
    """Where a study keeps its runs. A path given as `store=` stands for one of these.

    Parameters
    ----------
    path
        A file, which is made if need be.
    trust
        Keep the stored runs although the model's code or settings have changed. For
        changes that alter no result, such as a new message or a new Python.
    """

    path: str | Path
    trust: bool = False


class OpenStore:
    """A store that one study holds, checked against its model.

    Every write is a transaction, so neither a kill nor a full disk leaves half of one.
    `died` says whether a study ever ended without closing it.
    """

    def __init__(self, store: Store, model: Model, timeout: float | None) -> None:
        path = Path(store.path).expanduser()
        self.path = path / NAME_IN_FOLDER if path.is_dir() else path
        self.name, self.model, self.timeout = repr(str(self.path)), model, timeout
        self._parts, self._flushed = fingerprint(model), time.monotonic()
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = sqlite3.connect(self.path, timeout=BUSY_SECONDS)
        try:
            with self._explained():
                self._prepare()
                self._check_model(store.trust)
                (self.died,) = self._file.execute("PRAGMA user_version").fetchone()
            # Until it is closed, the file says that its study died.
            with contextlib.suppress(sqlite3.OperationalError):
                self._file.execute("PRAGMA user_version = 1")
        except BaseException:
            self._file.close()
            raise

    def close(self) -> None:
        # What changed while the model ran is a counter or a cache, not a setting.
        now = fingerprint(self.model)
        changed = [(name,) for name, old in self._parts.items() if now.get(name) != old]
        with (
            contextlib.closing(self._file),
            contextlib.suppress(sqlite3.Error),
            self._file,
        ):
            self._file.executemany("DELETE FROM parts WHERE name = ?", changed)
            self._file.execute(f"PRAGMA user_version = {self.died:d}")

    def adopt(self, theta: np.ndarray) -> np.ndarray:
        """The design as stored, once it is seen to be that one, longer or shorter."""
        with self._explained(), self._file:
            blobs = self._file.execute("SELECT theta FROM design ORDER BY rowid")
            stored = np.frombuffer(b"".join(blob for (blob,) in blobs), _FLOAT)
            stored = stored.reshape(-1, theta.shape[1])[: len(theta)]
            shared, new = np.split(theta, [len(stored)])
            reach = np.ptp(theta, axis=0) * (theta.min(0) <= 0) + np.abs(shared)
            if (np.abs(shared - stored) > SAME_POINT * reach).any():
                raise InputError(
                    f"The store {self.name} was made for another design. Use the "
                    "same sampler, seed and ranges, or name a new store. Only 'sobol', "
                    "'uniform' and 'normal' designs can be extended."
                )
            # In parts, since SQLite limits the size of one value.
            parts = np.array_split(new, new.nbytes // 2**26 + 1) if len(new) else []
            rows = [(_bytes(part),) for part in parts]
            self._file.executemany("INSERT INTO design VALUES (?)", rows)
        return np.concatenate([stored, new])

    def read(self, theta: np.ndarray, jacobian: bool) -> list[Block]:
        """The runs already made. One that timed out is tried again if given longer."""
        query = """SELECT layout, y, jacobian, reason, seconds, timeout FROM runs
            WHERE theta = ? AND derivatives >= ? AND (derivatives = ? OR reason = '')
            ORDER BY derivatives"""
        blocks = []
        with self._explained():
            for i, point in enumerate(theta):
                key = (_bytes(point), jacobian, jacobian)
                if not (row := self._file.execute(query, key).fetchone()):
                    continue
                layout, y, slopes, reason, seconds, timeout = row
                block = Block(np.array([i]), reason=reason, seconds=seconds)
                if not reason:
                    y = np.frombuffer(y, _FLOAT)[None]
                    if jacobian:
                        slopes = np.frombuffer(slopes, _FLOAT).reshape(*y.shape, -1)
                    block = block._replace(
                        layout=tuple(map(tuple, json.loads(layout))),
                        y=y,
                        jacobian=slopes if jacobian else None,
                    )
                longer = timeout and (self.timeout or np.inf) > timeout
                if longer and reason == TIMED_OUT.format(timeout):
                    continue
                blocks.append(block)
        return blocks

    def write(self, theta: np.ndarray, jacobian: bool, blocks: list[Block]) -> None:
        rows = (
            (
                _bytes(theta[row]),
                jacobian,
                json.dumps(block.layout),
                None if block.y is None else _bytes(block.y[i]),
                None if block.jacobian is None else _bytes(block.jacobian[i]),
                block.reason.encode(errors="replace").decode(),
                block.seconds,
                self.timeout,
            )
            for block in blocks
            if block.reason != LOST
            for i, row in enumerate(block.rows)
        )
        with self._explained():
            with self._file:
                self._file.executemany(
                    "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows
                )
            slow = any(block.seconds > FLUSH_SECONDS for block in blocks)
            if slow or time.monotonic() - self._flushed > FLUSH_SECONDS:
                self._file.execute("PRAGMA wal_checkpoint")
                self._flushed = time.monotonic()

    def clear_if_all_failed(self) -> None:
        """Such a fault, like a missing licence, will be mended before the next try."""
        with self._explained(), self._file:
            if not self._file.execute(
                "SELECT 1 FROM runs WHERE reason = ''"
            ).fetchone():
                self._file.execute("DELETE FROM runs")

    def _prepare(self) -> None:
        # Held until closed, so that two studies never make the same runs.
        self._file.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._file.executescript("BEGIN EXCLUSIVE; COMMIT;")
        (kind,) = self._file.execute("PRAGMA application_id").fetchone()
        if kind != APPLICATION_ID:
            if self._file.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it is another program's database")
            self._file.executescript(_SCHEMA)
        # Held exclusively, the log needs no shared memory, and so works over NFS.
        self._file.execute("PRAGMA journal_mode = WAL")
        self._file.execute("PRAGMA synchronous = NORMAL")

    def _check_model(self, trust: bool) -> None:
        stored = dict(self._file.execute("SELECT name, digest FROM parts"))
        changed = [name for name, old in stored.items() if self._parts.get(name) != old]
        if changed:
            self.clear_if_all_failed()
        empty = not self._file.execute("SELECT 1 FROM runs").fetchone()
        if changed and not empty and (not trust or NAMES in changed):
            remedy = (NAMES not in changed) * (
                " If the change alters no result, keep the runs with "
                "store=idf.Store(path, trust=True), or --trust-store."
            )
            raise InputError(
                f"The store {self.name} was made for another model, which differs "
                f"in {listing(changed)}. Name a new store.{remedy}"
            )
        if changed or empty:
            with self._file:
                for table in ["parts", *["design"] * empty]:
                    self._file.execute(f"DELETE FROM {table}")
                self._file.executemany(
                    "INSERT INTO parts VALUES (?, ?)", self._parts.items()
                )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        name = self.name
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise InputError(
                    f"Another study is using the store {name}. Wait for it to end."
                ) from None
            raise InputError(
                f"Cannot write the store {name}: {error}. Make room or choose another "
                "place, and run again. The runs already stored are kept."
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{name} is no store of runs, or is damaged: {error}. Name another."
            ) from None


def _bytes(array: np.ndarray) -> bytes:
    return np.asarray(array, _FLOAT).tobytes()
