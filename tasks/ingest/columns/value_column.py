"""Reading the values of one column or label: marks, flags, detection limits, sentinels and the unit."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wq_models.flags import FAIL, PASS
from wqcast.tasks.common.text import quoted_list
from wqcast.tasks.ingest.errors import HeaderMismatch, InputError, as_toml
from wqcast.tasks.ingest.formats.sheet import Sheet
from wqcast.tasks.ingest.parse.numbers import (
    MARK_CHOICES,
    Numbers,
    marks_of_column,
    meaning,
    meanings_of,
    own_marks,
    parse_numbers,
    qualifier_and_flag,
    sentinels,
    two_way_marks,
    word_value,
)
from wqcast.tasks.ingest.parse.units import conversion, is_unit
from wqcast.tasks.ingest.read_log import ReadLog
from wqcast.tasks.ingest.vocabulary import MARKS, fold
from wqcast.tasks.settings.sources import Column, Layout
from wqcast.tasks.store.frames import ERROR_CODE

Rows = NDArray[np.int64]
_BELOW, _ABOVE, _ERROR = 1, 2, 3
_ERROR_WORD_VALUE = -9999  # a stored reading needs a number, and a word such as "Bad" has none
_DECIMALS = 10  # rounding here removes the floating-point noise of a unit conversion


@dataclass
class Values:
    """`value` is in the standard unit, NaN where there is none. `qualifier` indexes `ValueReader.qualifiers`."""

    value: NDArray[np.float64]
    qualifier: NDArray[np.int32]
    flag: NDArray[np.int8]


@dataclass
class ValueReader:
    """Reads the value columns of one sheet, parsing each distinct cell once."""

    sheet: Sheet
    layout: Layout
    read_log: ReadLog
    qualifiers: dict[str, int] = field(default_factory=lambda: {"": 0, "<": _BELOW, ">": _ABOVE, ERROR_CODE: _ERROR})
    _parsed: dict[str, Numbers] = field(default_factory=dict)

    def _numbers(self, name: str) -> Numbers:
        if name not in self._parsed:
            self._parsed[name] = parse_numbers(self.sheet[name].categories, self.layout)
        return self._parsed[name]

    def _encode(self, results: list[tuple[str, int]]) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
        """Qualifiers and flags as arrays of codes."""
        codes = [self.qualifiers.setdefault(qualifier, len(self.qualifiers)) for qualifier, _ in results]
        return np.array(codes, np.int32), np.array([flag for _, flag in results], np.int8)

    def read(self, label: str, column: Column, standard: str, rows: Rows) -> Values:
        """The values of some rows of one column, converted to the `standard` unit."""
        if not (rule := conversion(column.unit or "", column.parameter, standard)):
            raise InputError(
                f"{label!r}: {column.unit!r} does not convert to {standard}; correct its unit in columns",
                setting="columns",
            )
        name = self.layout.value_column if self.layout.label_columns and self.layout.value_column else label
        numbers, cells = self._numbers(name), self.sheet[name].codes[rows]
        value, marks = numbers.value[cells], numbers.mark.codes[cells]
        values = Values(value, np.zeros(len(rows), np.int32), np.full(len(rows), PASS, np.int8))
        if len(marked := np.flatnonzero(marks)):
            used, which = np.unique(marks[marked], return_inverse=True)
            words = numbers.mark.categories[used].tolist()
            word_values = np.array([word_value(word, column.parameter) for word in words])[which]
            interpreted = [self._interpret_joined_mark(word, label, column, standard, rule) for word in words]
            values.qualifier[marked], values.flag[marked] = (part[which] for part in self._encode(interpreted))
            is_word = np.isnan(value[marked]) & ~np.isnan(word_values)
            value[marked[is_word]] = word_values[is_word]
            values.qualifier[marked[is_word]], values.flag[marked[is_word]] = 0, PASS
            is_error = np.array([fold(word) in MARKS["error_words"] for word in words])[which]
            value[marked[is_error & np.isnan(value[marked])]] = _ERROR_WORD_VALUE
        for flags in (*self.layout.flag_columns, *column.flag_columns):
            self._apply_flags(flags, rows, values)
        # Some laboratories write 0 for a non-detect.
        needs_limit = (np.isnan(value) | (value == 0)) & (values.qualifier == _BELOW)
        if self.layout.limit_column and needs_limit.any():
            limits = self.layout.limit_column
            limit = self._numbers(limits).value[self.sheet[limits].codes[rows[needs_limit]]]
            value[needs_limit] = np.fmax(limit, value[needs_limit])
        no_limit = rows[needs_limit & np.isnan(value)]
        remedy = "Write the limit in the cell, as in <0.01, or set limit_column"
        self._count_skipped("non-detects without a limit", "non-detects state no limit", name, no_limit, remedy)
        unread = rows[marked[np.isnan(value[marked]) & ~needs_limit[marked]]]
        remedy = "Write a number plainly, as in -1.7. List a word that means no reading in missing"
        self._count_skipped("unreadable values", "cells hold no number", name, unread, remedy)
        if listed := [*column.missing, *(each for each in self.layout.missing if not isinstance(each, str))]:
            missing = pd.Index(value).isin(listed)
            self.read_log.count("listed as missing", missing.sum())
            value[missing] = np.nan
        errors = pd.Index(value).isin(sentinels(column.parameter, standard, *rule))
        self.read_log.count("error codes", errors.sum())
        values.qualifier[errors], values.flag[errors] = _ERROR, FAIL
        measured = ~np.isnan(value) & ~errors
        if column.unit_column or rule != (1, 0):
            factor, offset = self._row_units(column, standard, rule, rows, measured) if column.unit_column else rule
            values.value = np.where(errors, value, np.round(value * factor + offset, _DECIMALS))
        self.read_log.count("non-detects", (measured & (values.qualifier == _BELOW)).sum())
        self.read_log.count("failed by the source's marks", (measured & (values.flag == FAIL)).sum())
        return values

    def _count_skipped(self, count: str, fault: str, name: str, rows: Rows, remedy: str) -> None:
        """Count cells of a column that give no reading. The table's first such cell is named in a notice."""
        if len(rows):
            example = f"{self.sheet[name][rows[0]][:40]!r} in row {self.sheet.lines[rows[0]]} of {name!r}"
            notice = f"some {fault}, such as {example}, and are skipped. {remedy}"
            self.read_log.count(count, len(rows), "" if self.read_log.counts[count] else notice)

    def _row_units(
        self, column: Column, standard: str, rule: tuple[float, float], rows: Rows, present: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """Each row's factor and offset. A row that states no unit has the column's."""
        cells = self.sheet[column.unit_column or ""][rows]
        rules = [conversion(unit, column.parameter, standard) if unit else rule for unit in cells.categories]
        factors = np.array([own or (np.nan, np.nan) for own in rules])[cells.codes].T
        if len(wrong := np.flatnonzero(present & np.isnan(factors[0]))):
            raise InputError(
                f"row {self.sheet.lines[rows[wrong[0]]]}: {cells[wrong[0]]!r} does not convert to {standard}; "
                "correct it, or leave such rows out with exclude"
            )
        return factors

    def _interpret_joined_mark(
        self, mark: str, label: str, column: Column, standard: str, rule: tuple[float, float]
    ) -> tuple[str, int]:
        """The qualifier and flag for a mark beside a number. The mark may be just the column's unit."""
        marks = own_marks(self.layout)
        before, _, after = mark.rpartition("\t")
        own = conversion(after, column.parameter, standard) if is_unit(after) and standard else None
        # One letter, such as F, is a mark unless it is the column's own unit.
        if own == rule and not meaning(after, "joined", marks):
            mark = before
        elif own and len(after) > 1 and not meaning(after, "joined", marks):
            raise HeaderMismatch(f"{label!r} is read as {column.unit or standard}, but has values in {after!r}")
        return qualifier_and_flag(mark, "joined", marks)

    def _apply_flags(self, name: str, rows: Rows, values: Values) -> None:
        """Merge the marks of a flag column into `values`. The worse flag is kept, and so is a < or >."""
        cells = self.sheet[name]
        used, which = np.unique(cells.codes[rows], return_inverse=True)
        written, marks = cells.categories[used].tolist(), marks_of_column(name, self.layout)
        with_value = cells.categories[used[np.unique(which[~np.isnan(values.value)])]]
        if open_marks := two_way_marks(with_value, marks):
            example = ", ".join(f'{as_toml(mark)} = "..."' for mark in open_marks)
            raise InputError(
                f"{name!r} holds {quoted_list(open_marks)}, which some systems write for good and others for bad. Set "
                f"marks = {{ {example} }} with {MARK_CHOICES} for each; or list the column in ignore",
                setting="marks",
            )
        interpreted = [qualifier_and_flag(mark, "apart", marks) for mark in written]
        qualifier, flag = (part[which] for part in self._encode(interpreted))
        if unknown := [mark for mark in written if None in meanings_of(mark, "apart", marks)]:
            self.read_log.note(
                f"{name!r} has marks of unknown meaning ({quoted_list(unknown, 5)}), so their readings are suspect; "
                f"say in marks whether each means {MARK_CHOICES}"
            )
        replace = (qualifier != 0) & (values.qualifier != _BELOW) & (values.qualifier != _ABOVE)
        values.qualifier[replace] = qualifier[replace]
        np.maximum(values.flag, flag, out=values.flag)
