"""Frames worked out from the raw readings, kept under a fingerprint of all that went into them.

Nothing here is a record. A frame that is missing or damaged is worked out again, and none is ever out of date.
"""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pyarrow as pa
from cachetools import LRUCache

import wq_models.preprocessing
import wqcast.expectations
import wqcast.tasks
from wq_models.timegrid import DAY
from wqcast.tasks.common.memory import release_freed_memory
from wqcast.tasks.project import Project
from wqcast.tasks.store.atomic import replacing
from wqcast.tasks.store.digests import checksum, fingerprint

# What stays in memory. Small frames have room of their own, so that one large frame does not push them all out.
LARGE_FRAMES_BYTES, SMALL_FRAMES_BYTES, SMALL_BYTES = 150_000_000, 50_000_000, 2_000_000
PASSING_FRAMES = 8  # enough for an origin and those that a backfill looks ahead to
# Longer than a run, which may be using what another run has stopped using.
KEPT_UNUSED = 2 * DAY
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _code() -> str:
    """A fingerprint of the code that works the frames out, so that an upgrade never meets another release's."""
    tasks = Path(wqcast.tasks.__file__).parent
    folders = [tasks / name for name in ("store", "validate", "interpolate")]
    folders += [Path(package.__file__ or "").parent for package in (wq_models.preprocessing, wqcast.expectations)]
    paths = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    return fingerprint(version("wqcast"), *(checksum(path.read_bytes()) for path in paths))


def _size(frame: pd.DataFrame) -> int:
    """Bytes, but no more than the memory for large frames holds, so that even the largest frame can stay."""
    return min(LARGE_FRAMES_BYTES, sum(column.nbytes for _, column in frame.items()))


def _as_bytes(frame: pd.DataFrame) -> bytes:
    """Arrow's own format, which takes up to twice the space of Parquet but is three times as quick to write."""
    table, sink = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema.remove_metadata(), options=options) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


@dataclass(frozen=True)
class Cache:
    """With no `state` folder, all that is worked out stays in memory. With `saves` off, the folder is only read."""

    state: Path | None
    saves: bool = True
    _all: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)
    _small: LRUCache = field(default_factory=lambda: LRUCache(SMALL_FRAMES_BYTES, _size))
    _large: LRUCache = field(default_factory=lambda: LRUCache(LARGE_FRAMES_BYTES, _size))
    _passing: LRUCache = field(default_factory=lambda: LRUCache(PASSING_FRAMES))

    def without_saving(self) -> "Cache":
        return replace(self, saves=False)

    def get(self, key: str, part: str, make: Callable[[], Mapping[str, pd.DataFrame]]) -> pd.DataFrame:
        """One of the frames that `make` gives, which is called only if that frame is not kept."""
        for memory in (self._all, self._small, self._large):
            if (key, part) in memory:
                return memory[key, part]
        if (frame := self._load(key, part)) is not None:
            self._remember(key, part, frame)
            return frame
        made = make()
        for name, frame in made.items():
            self._save(key, name, frame)
            self._remember(key, name, frame)
        if sum(map(_size, made.values())) > SMALL_BYTES:
            release_freed_memory()
        return made[part]

    def get_passing(self, key: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """A frame that only one origin needs. It is never saved and few are kept, so a backfill does not grow."""
        for memory in (self._passing, self._large):
            if key in memory:
                return memory[key]
        if _size(frame := make()) <= SMALL_BYTES:
            self._passing[key] = frame
        else:
            self._large[key] = frame
            release_freed_memory()
        return frame

    def release(self) -> None:
        """Drop the large frames from memory, and give that memory back to the system."""
        self._large.clear()
        release_freed_memory()

    def _remember(self, key: str, part: str, frame: pd.DataFrame) -> None:
        memory = self._all if self.state is None else self._small if _size(frame) <= SMALL_BYTES else self._large
        memory[key, part] = frame

    def _load(self, key: str, part: str) -> pd.DataFrame | None:
        if self.state is None:
            return None
        try:
            data = memoryview((path := _path(self.state, key, part)).read_bytes())
            os.utime(path.parent)
        except FileNotFoundError:
            return None
        if hashlib.sha256(data[_DIGEST_BYTES:]).digest() != data[:_DIGEST_BYTES]:
            return None
        stream = pa.ipc.open_stream(data[_DIGEST_BYTES:], options=pa.ipc.IpcReadOptions(use_threads=False))
        return stream.read_all().to_pandas(split_blocks=True, use_threads=False)

    def _save(self, key: str, part: str, frame: pd.DataFrame) -> None:
        if self.state is not None and self.saves:
            data = _as_bytes(frame)
            with replacing(_path(self.state, key, part), self.state) as staged:
                staged.write_bytes(hashlib.sha256(data).digest() + data)


def _path(state: Path, key: str, part: str) -> Path:
    return state / "cache" / fingerprint(_code(), key) / part


def prune_cache(project: Project) -> None:
    """Remove what no run has used lately."""
    for folder in (project.state / "cache").glob("*"):
        # Another run may be using or removing it. Either way, what is missing is worked out again.
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - KEPT_UNUSED:
                for path in folder.iterdir():
                    path.unlink()
                folder.rmdir()
