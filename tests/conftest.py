import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(os.environ.get("WQCAST_REFERENCE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "exam").is_dir():
        pytest.skip(f"no reference data in {folder}; set WQCAST_REFERENCE_DATA")
    return folder
