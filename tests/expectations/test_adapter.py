import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from wqcast.expectations.adapter import BrokenRuleError, Rule, run_suite
from wqcast.expectations.catalogue import ROW_BY_ROW, expectation_types


def below(high, column="x"):
    return Rule("expect_column_values_to_be_between", {"column": column, "max_value": high})


def test_every_failing_row_is_found_by_position_and_rule(capfd):
    frame = pd.DataFrame({"x": np.arange(1000.0), "y": np.zeros(1000)}, index=np.zeros(1000, int))
    found = run_suite(frame, {"a": below(499), "b": below(0, "y"), "c": below(997), "same as c": below(997)})
    assert list(found["a"].rows) == list(range(500, 1000))
    assert found["b"].success
    assert list(found["c"].rows) == list(found["same as c"].rows) == [998, 999]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "rule", [below(1, "missing"), Rule("expect_nothing"), Rule("expect_column_values_to_be_between", {"colum": "x"})]
)
def test_a_rule_that_cannot_run_raises(rule):
    with pytest.raises(BrokenRuleError):
        run_suite(pd.DataFrame({"x": [1.0]}), {"rule": rule})


def test_threads_do_not_share_a_batch():
    def failures(size):
        return len(run_suite(pd.DataFrame({"x": np.ones(size)}), {"rule": below(0)})["rule"].rows)

    assert failures(1) == 1
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(failures, range(1, 25))) == list(range(1, 25))


def test_the_catalogue_holds_the_row_by_row_expectations():
    assert set(ROW_BY_ROW) < set(expectation_types())


def test_great_expectations_is_imported_only_to_run():
    code = (
        "import sys, wqcast.tasks.validate; from wqcast.tasks.settings.checks import Checks;"
        "Checks(expectations=[{'name': 'a', 'type': 'expect_column_values_to_be_between'}]);"
        "sys.exit('great_expectations' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_libraries_left_out_at_loading_still_work():
    script = """
import sys
import pandas as pd
from wqcast.expectations.adapter import Rule, run_suite

frame = pd.DataFrame({"x": [1, 1, 1, 2]})
assert run_suite(frame, {"usual": Rule("expect_column_values_to_not_be_null", {"column": "x"})})["usual"].success
assert "scipy.stats" not in sys.modules and "altair" not in sys.modules

even = {"column": "x", "partition_object": {"values": [1, 2], "weights": [0.5, 0.5]}, "threshold": 0.1}
found = run_suite(frame, {"rare": Rule("expect_column_kl_divergence_to_be_less_than", even)})["rare"]
assert not found.success and round(found.observed, 4) == 0.1308  # 0.75 ln 1.5 + 0.25 ln 0.5
assert "entropy" in vars(sys.modules["scipy.stats"])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_loading_leaves_a_callers_warnings_visible():
    code = "from wqcast.expectations.loading import load_great_expectations as load; load();"
    code += "import logging, warnings; logging.basicConfig(level='ERROR'); warnings.warn('readings withheld')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "UserWarning: readings withheld" in done.stderr
