"""What reading a file counted and has to say, and why it was refused."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wqcast.tasks.errors import UserError


class Refused(UserError):
    """An input that cannot be read safely. The message gives the cause and the remedy; the caller adds the file."""


class Misfit(Refused):
    """A table whose header is not the one that its layout describes."""


class NoTable(Refused):
    """A file or worksheet with no dated rows under a header."""


class NoRows(NoTable):
    """A header with nothing under it, as a quiet day's export is."""


class Unavailable(Refused):
    """An input that may well be readable in a few seconds."""


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)

    def count(self, name: str, number: float, notice: str = "") -> None:
        if number:
            self.counts[name] += int(number)
            self.say(notice)

    def absorb(self, other: "Tally", prefix: str = "") -> None:
        self.counts.update(other.counts)
        for notice in other.notices:
            self.say(prefix + notice)

    def say(self, notice: str) -> None:
        if notice and notice not in self.notices:
            self.notices.append(notice)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Users' text for a message: quoted, with control characters escaped, and not too much of it."""
    shown = [repr(str(name)[:80]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def quoted(path: Path) -> str:
    """A path as it must be typed in this system's shell."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))
