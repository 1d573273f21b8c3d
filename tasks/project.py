"""A project folder: `wqcast.toml`, `output/` for users and `state/` for wqcast."""

from dataclasses import dataclass
from pathlib import Path

from wqcast.tasks.errors import UserError
from wqcast.tasks.settings import Settings, load_settings
from wqcast.tasks.settings.groups import check_models

SETTINGS_FILE = "wqcast.toml"


@dataclass(frozen=True)
class Project:
    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: str | Path, models: list[str] | None = None) -> "Project":
        """`models` stand in for every group's own."""
        folder = Path(folder).resolve()
        settings = load_settings(folder / SETTINGS_FILE)
        if models:
            try:
                chosen = {"models": check_models(models)}
            except ValueError as error:
                raise UserError(f"--models: {error}") from None
            groups = {name: group.model_copy(update=chosen) for name, group in settings.groups.items()}
            settings = settings.model_copy(update={"groups": groups})
        return cls(folder, settings)

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def state(self) -> Path:
        return self.folder / "state"

    @property
    def report(self) -> Path:
        return self.output / "report.html"
