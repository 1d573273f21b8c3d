"""Reading files, databases and weather feeds into a store that keeps every version of every raw reading."""

import pandas as pd

from wqcast.tasks.ingest.folders import ingest_files
from wqcast.tasks.ingest.intake import Ingested, Intake
from wqcast.tasks.ingest.load import load_outlooks, load_readings
from wqcast.tasks.ingest.recipe import Recipe
from wqcast.tasks.ingest.store import Store
from wqcast.tasks.project import Project
from wqcast.tasks.settings.sources import Source
from wqcast.tasks.storage import lock

__all__ = ["Ingested", "ingest_source", "load_outlooks", "load_readings"]


def ingest_source(project: Project, source: Source, now: pd.Timestamp) -> Ingested:
    """Store what is new or changed of one source. Bad input is listed in the result's `problems`, never raised."""
    store = Store(project.state, source.name)
    intake = Intake(store, Recipe.of(source, project.settings), int(now.timestamp()), Ingested(source.name))
    with lock(project.state, f"raw-{store.name}"):
        if source.path:
            ingest_files(project, source, intake)
        elif source.open_meteo:
            from wqcast.tasks.ingest.open_meteo import ingest_open_meteo

            ingest_open_meteo(source, source.open_meteo, intake)
        else:
            from wqcast.tasks.ingest.sql import ingest_database

            ingest_database(project.folder, source, intake)
        intake.commit()
    return intake.result
