"""One source's run: collecting what its inputs say, and storing what is new."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wqcast.tasks.ingest.read import Read
from wqcast.tasks.ingest.readings import keys, stack, take
from wqcast.tasks.ingest.recipe import Recipe
from wqcast.tasks.ingest.store import Store, changes, current, digest
from wqcast.tasks.ingest.tally import Refused, Unavailable


@dataclass
class Ingested:
    """`problems` cost the source some of its data; `retry` says that trying again soon might help."""

    source: str
    added: int = 0
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    retry: bool = False


@dataclass
class Intake:
    """The ledger has an entry for each input, with its `origin` number and the `recipe` that it was read with."""

    store: Store
    recipe: Recipe
    now: int
    result: Ingested
    _entries: dict[str, Any] = field(default_factory=dict)
    _statements: dict[bool, list[pd.DataFrame]] = field(default_factory=lambda: {False: [], True: []})
    _held: dict[bool, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def ledger(self) -> dict[str, Any]:
        return self.store.ledger()

    @cached_property
    def recipe_key(self) -> str:
        return f"recipe:{digest(self.recipe.text.encode())}"

    def refuse(self, where: str, refusal: Refused) -> None:
        self.result.problems.append(f"{where}: {refusal}")
        self.result.retry |= isinstance(refusal, Unavailable)

    def record(self, name: str, entry: dict[str, Any]) -> None:
        entries = {name: entry | {"recipe": self.recipe_key}, self.recipe_key: self.recipe.text}
        self._entries |= {key: value for key, value in entries.items() if self.ledger.get(key) != value}
        self.ledger.update(entries)

    def held(self, outlooks: bool) -> pd.DataFrame:
        if outlooks not in self._held:
            self._held[outlooks] = self.store.versions(outlooks)
        return self._held[outlooks]

    def take_in(self, where: str, read: Callable[[Recipe], Read], before: dict[str, Any] | None) -> tuple[int, Read]:
        """Read an input whose ledger entry was `before`. Returns its origin number and what was read."""
        found = read(self.recipe)
        origin = before["origin"] if before else len(self.ledger)
        old = None
        if before and before["recipe"] != self.recipe_key:
            try:
                old = read(Recipe.model_validate_json(self.ledger[before["recipe"]])).readings
            except Refused:
                # The content has changed too, so it is not what the earlier settings were applied to.
                old = None
        for outlooks in {"issued" in frame for frame in (found.readings, old) if frame is not None}:
            held = self.held(outlooks)
            new, misread = (
                frame if frame is not None and ("issued" in frame) == outlooks else None
                for frame in (found.readings, old)
            )
            own = take(held, held["origin"].to_numpy() == origin)
            said = changes(own, found.readings[:0] if new is None else new, misread)
            if len(said):
                self._statements[outlooks].append(said.assign(origin=origin))
        self.result.notices += [f"{where}: {notice}" for notice in found.tally.notices]
        for name, number in found.tally.counts.items():
            self.count(name, number)
        ahead = 0 if "issued" in found.readings else (found.readings["start"] > self.now + 86_400).sum()
        self.count("dated in the future", ahead)
        if ahead:
            self.result.notices.append(f"{where}: {ahead} readings are dated in the future; check its dates")
        return origin, found

    def count(self, name: str, number: float) -> None:
        if number:
            self.result.counts[name] = self.result.counts.get(name, 0) + int(number)

    def commit(self) -> None:
        """Store the statements. The ledger goes with the last batch, so a kill in between only repeats the reading."""
        kinds = [outlooks for outlooks, statements in self._statements.items() if statements]
        for outlooks in kinds:
            self._count_changes(self.held(outlooks), self._statements[outlooks])
            self.store.append(self._statements[outlooks], self._entries if outlooks == kinds[-1] else {}, self.now)
        if self._entries and not kinds:
            self.store.append([], self._entries, self.now)

    def _count_changes(self, held: pd.DataFrame, statements: list[pd.DataFrame]) -> None:
        if held.empty and len(statements) == 1:
            self.result.added += len(statements[0])
            return
        held = take(held, held["start"].isin(pd.concat(said["start"] for said in statements).unique()).to_numpy())
        before = take(held, current(held, keys(held))).assign(new=False)
        columns = [*statements[0].columns.drop("origin"), "new"]
        rows = stack([frame[columns] for frame in (before, *(said.assign(new=True) for said in statements))])
        key, new, withdrawn = keys(rows), rows["new"].to_numpy(), rows["value"].isna().to_numpy()
        repeated = (
            pd.DataFrame({"key": key, "value": rows["value"], "flag": rows["source_flag"]}).duplicated().to_numpy()
        )
        added = new & ~withdrawn & ~repeated
        self.result.added += int(added.sum())
        self.count("duplicates", (new & ~withdrawn & repeated).sum())
        self.count("corrected", (added & pd.Index(key).duplicated() & np.isin(key, key[~new])).sum())
        if corrected := self.result.counts.get("corrected"):
            self.result.notices.append(f"{corrected:,} readings replace earlier values for the same station and time")
        self.count("superseded", withdrawn.sum())
