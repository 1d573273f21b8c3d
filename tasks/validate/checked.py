"""A source's checked readings, kept span by span so that only a span that changed is checked again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from wq_models.arrays import Integers
from wq_models.timegrid import DAY
from wqcast.tasks.common.times import seconds
from wqcast.tasks.settings import Settings
from wqcast.tasks.store.cache import Cache
from wqcast.tasks.store.digests import fingerprint
from wqcast.tasks.store.frames import concat_readings, reading_keys, take
from wqcast.tasks.store.load import StoredSource
from wqcast.tasks.store.spans import day_table, row_hashes, split
from wqcast.tasks.validate.counts import count_failures, count_readings
from wqcast.tasks.validate.flags import check_span, with_flags
from wqcast.tasks.validate.freshness import CADENCE_READINGS
from wqcast.tasks.validate.indexed import KEYS, IndexedReadings, Mask, by_series
from wqcast.tasks.validate.run_checks import EARLIER
from wqcast.tasks.validate.sensors import carry_over

Chooser = Callable[[pd.DataFrame], Mask]


def _last_of_each(sizes: Integers, wanted: Integers) -> Mask:
    """Of series that lie one after another with these sizes, the last `wanted` rows of each."""
    return np.arange(sizes.sum()) >= np.repeat(sizes.cumsum() - wanted, sizes)


def _days(rows: pd.DataFrame, known: str) -> pd.DataFrame:
    """The `day_table` of some rows, with the time by which each day's rows were all known."""
    start = seconds(rows["start"])
    settled = pd.Series(seconds(rows[known])).groupby(start // DAY).max().to_numpy()
    return day_table(rows, start, seconds(rows["end"])).assign(settled=settled)


@dataclass(frozen=True, eq=False)
class CheckedSpan:
    """The results of checking one span. `key` is a fingerprint of all that they depend on."""

    cache: Cache
    key: str
    settings: Settings
    load: Callable[[], pd.DataFrame]
    before: "CheckedSpan | None" = None

    def __getitem__(self, part: str) -> pd.DataFrame:
        return self.cache.get(self.key, part, self._check)

    def _check(self) -> dict[str, pd.DataFrame]:
        readings, failures = check_span(self.load(), self.settings, self.before and self.before.carried())
        earlier = take(failures, failures["row"].to_numpy() == EARLIER)
        days = pd.concat([_days(readings, "flagged_at"), _days(earlier, "known")], ignore_index=True)
        about = {
            "first": seconds(readings["start"]).min(initial=np.iinfo(np.int64).max),
            "last": seconds(readings["end"]).max(initial=np.iinfo(np.int64).min),
            "settled": np.append(days["settled"], seconds(failures["known"])).max(initial=np.iinfo(np.int64).min),
            "earlier": seconds(earlier["start"]).min(initial=np.iinfo(np.int64).max),
        }
        return {
            "failures": failures,
            "earlier": earlier,
            "failure_counts": count_failures(failures.assign(failed=1)),
            "counts": count_readings(IndexedReadings(readings, self.settings)),
            "days": days,
            "readings": readings,
            "about": pd.DataFrame([about]),
        }

    @cached_property
    def about(self) -> dict[str, int]:
        """The `first` start and `last` end, when all was `settled`, and the first start that it flags `earlier`."""
        return dict(self["about"].iloc[0])

    @cached_property
    def series(self) -> pd.Series:
        """The number of readings in each series, in the order of the readings."""
        counts = self["counts"]
        return pd.Series(counts["n"].to_numpy(), pd.MultiIndex.from_frame(counts[KEYS].astype(str)))

    def _carry_over(self) -> dict[str, pd.DataFrame]:
        carried = carry_over(IndexedReadings(self["readings"], self.settings), self.before and self.before.carried())
        return {"carried": carried, "carried_hash": pd.DataFrame({"hash": [row_hashes(carried).sum()]})}

    def carried(self) -> pd.DataFrame:
        """What the next span's checks need of the readings so far. It is worked out only once there is a next span."""
        return self.cache.get(self.key, "carried", self._carry_over)

    def carried_hash(self) -> int:
        return int(self.cache.get(self.key, "carried_hash", self._carry_over)["hash"].item())

    def newest(self, chosen: Mask) -> tuple[pd.DataFrame, Integers]:
        """The newest `CADENCE_READINGS` readings of the chosen series, and how many each series has among them.

        They are kept apart, or a weekly sample or a closed station would have years of readings loaded each night.
        """
        sizes = self.series.to_numpy()
        wanted = np.minimum(sizes, CADENCE_READINGS) * chosen

        def select() -> dict[str, pd.DataFrame]:
            return {"newest": take(self["readings"], _last_of_each(sizes, wanted))}

        return self.cache.get(fingerprint(self.key, chosen), "newest", select), wanted


@dataclass(frozen=True, eq=False)
class CheckedReadings:
    """Spans in time order. Times that are numbers are in seconds."""

    spans: list[CheckedSpan]
    settings: Settings

    @cached_property
    def days(self) -> pd.DataFrame:
        """Rows of a `day_table`, whose hashes change with any reading or flag of that day."""
        return pd.concat([span["days"] for span in self.spans], ignore_index=True)

    def _with_later_flags(self, number: int, readings: pd.DataFrame) -> pd.DataFrame:
        """Some of a span's readings, with the flags that only later spans could give them."""
        last = self.spans[number].about["last"]
        later = [span["earlier"] for span in self.spans[number + 1 :] if last >= span.about["earlier"]]
        if not later or readings.empty:
            return readings
        failures = concat_readings(later)
        both = concat_readings([frame[["station", "parameter", "start", "end"]] for frame in (readings, failures)])
        keys = reading_keys(both.assign(start=seconds(both["start"]), end=seconds(both["end"])))
        keys, failed = np.split(keys, [len(readings)])
        # Of replicates, the first is the one that is compared with its neighbours.
        rows = np.searchsorted(keys, failed).clip(max=len(keys) - 1)
        return with_flags(readings, take(failures.assign(row=rows), keys[rows] == failed), self.settings)

    def between(self, start: float, end: float, choose: Chooser | None = None) -> pd.DataFrame:
        """The readings that overlap `[start, end)`, span by span."""
        frames = []
        for number, span in enumerate(self.spans):
            if span.about["first"] < end and span.about["last"] >= start:
                rows = span["readings"]
                wanted = (seconds(rows["start"]) < end) & (seconds(rows["end"]) >= start)
                frames.append(self._with_later_flags(number, take(rows, wanted & choose(rows) if choose else wanted)))
        return concat_readings(frames) if frames else self.none()

    def none(self) -> pd.DataFrame:
        """A frame with the columns of readings."""
        return self.spans[-1]["readings"][:0]

    def recent(self, moment: pd.Timestamp, since: float, at_least: int, choose: Chooser | None = None) -> pd.DataFrame:
        """The readings available by `moment` that ended from `since` on, and `at_least` so many of each series.

        `at_least` may be up to `CADENCE_READINGS`. Of readings that are past, `choose` must take or leave whole series.
        """
        frames, held = [], pd.Series(0, pd.MultiIndex.from_tuples([], names=KEYS))
        for number, span in reversed(list(enumerate(self.spans))):
            if span.about["first"] > moment.timestamp():
                continue
            lacking = at_least - held.reindex(span.series.index, fill_value=0).to_numpy(np.int64)
            old = span.about["last"] < since
            if old and (lacking <= 0).all():
                continue
            if old and span.about["settled"] < moment.timestamp():
                rows, sizes = span.newest(lacking > 0)
            else:
                rows, sizes = span["readings"], span.series.to_numpy()
            known = np.flatnonzero((rows["available_at"] <= moment).to_numpy() & (choose(rows) if choose else True))
            found = np.diff(np.searchsorted(known, sizes.cumsum()), prepend=0)
            wanted = (seconds(rows["end"]) >= since)[known] | _last_of_each(found, lacking)
            frames.append(self._with_later_flags(number, take(rows, known[wanted])))
            counted = pd.Series(found, span.series.index)
            held = held.add(counted, fill_value=0) if len(held) else counted
        return by_series(concat_readings(frames[::-1])) if frames else self.none()

    def counts(self, moment: pd.Timestamp | None = None) -> Iterator[pd.DataFrame]:
        """Each span's `count_readings`, of all its readings or of those available by `moment`."""
        for span in self.spans:
            if moment is None or span.about["settled"] <= moment.timestamp():
                yield span["counts"]
            elif span.about["first"] <= moment.timestamp():
                rows = span["readings"]
                available = take(rows, (rows["available_at"] <= moment).to_numpy())
                yield count_readings(IndexedReadings(available, span.settings))

    def failure_counts(self, moment: pd.Timestamp) -> Iterator[pd.DataFrame]:
        """Each span's `count_failures`, of those known by `moment`."""
        for span in self.spans:
            if span.about["settled"] <= moment.timestamp():
                yield span["failure_counts"]
            elif span.about["first"] <= moment.timestamp():
                rows = span["failures"]
                yield count_failures(rows[rows["known"] <= moment].assign(failed=1))


def _rules(stored: StoredSource) -> str:
    """A fingerprint of the settings that decide a source's flags, but for the maintenance log."""
    settings, source = stored.settings, stored.source
    stations = sorted({stored.renamed.get(name, name) for _, name in stored.store.stations()})
    usual = settings.kind_of("")
    kinds = [(name, kind) for name in stations if (kind := settings.kind_of(name)) != usual]
    checks = settings.checks.model_dump_json(exclude={"maintenance"})
    # A parameter's own table overrides only the keys that it gives.
    given = [sorted(own.model_fields_set) for own in settings.checks.parameters.values()]
    about = (source.name, source.rank, stored.delay, stored.renamed, settings.timezone)
    return fingerprint(*about, settings.glossary, usual, kinds, checks, given)


def check_source(stored: StoredSource, cache: Cache) -> CheckedReadings:
    """Check the spans that are not kept in the cache, oldest first."""
    settings, rules, days = stored.settings, _rules(stored), stored.days()
    first, last, hashes = (days[name].to_numpy() for name in ("first", "last", "hash"))
    # Every batch counts here, so that the spans are the same at whatever moment the source is taken.
    all_days = stored.store.days()
    cuts = split(all_days["first"], all_days["rows"])
    spans: list[CheckedSpan] = []
    for span in [each for each in cuts if each.holds(first).any()] or cuts[:1]:
        inside, before = span.holds(first), spans[-1] if spans else None
        logged = [
            job.model_dump_json(include={"station", "start", "to", "parameters", "sources"})
            for job in settings.checks.maintenance
            if job.overlaps(first[inside], last[inside] + 1, settings.timezone).any()
        ]
        key = fingerprint(rules, hashes[inside].sum(), logged, before and before.carried_hash())
        spans.append(CheckedSpan(cache, key, settings, partial(stored.readings, span), before))
    return CheckedReadings(spans, settings)
