"""The expectations that users may name. Reading this costs no import of Great Expectations, which takes seconds."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Those that judge each row by itself. Any other could carry a later reading into an earlier flag.
ROW_BY_ROW = (
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_match_regex_list",
    "expect_column_values_to_not_match_regex",
    "expect_column_values_to_not_match_regex_list",
    "expect_column_value_lengths_to_be_between",
    "expect_column_value_lengths_to_equal",
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_pair_values_to_be_equal",
    "expect_column_pair_values_to_be_in_set",
)


@cache
def expectation_types() -> list[str]:
    """The installed library's expectations, each of which has a module of its own name."""
    spec = find_spec("great_expectations")
    assert spec and spec.origin
    return sorted(path.stem for path in Path(spec.origin).parent.glob("expectations/core/expect_*.py"))
