"""What the cache keeps in memory."""

import weakref

import pandas as pd

from wqcast.tasks.store.cache import PASSING_FRAMES, Cache


def test_only_the_last_few_origins_frames_stay_in_memory(tmp_path):
    cache = Cache(tmp_path)
    made = [weakref.ref(cache.get_passing(str(origin), lambda: pd.DataFrame({"value": [1.0]}))) for origin in range(50)]
    assert sum(frame() is not None for frame in made) == PASSING_FRAMES
    assert cache.get_passing("49", pd.DataFrame) is made[-1]()
    assert not list(tmp_path.iterdir())
