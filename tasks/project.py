"""A project folder: `wqcast.toml`, `output/` for users and `state/` for wqcast."""

from dataclasses import dataclass
from pathlib import Path

from wqcast.tasks.settings import Settings, load_settings

SETTINGS_FILE = "wqcast.toml"


@dataclass(frozen=True)
class Project:
    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: str | Path) -> "Project":
        folder = Path(folder).resolve()
        return cls(folder, load_settings(folder / SETTINGS_FILE))

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def state(self) -> Path:
        return self.folder / "state"

    @property
    def report(self) -> Path:
        return self.output / "report.html"
