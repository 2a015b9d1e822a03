"""The quick calibration of the tests within people."""

import pytest

from benchmarks.quick_calibration import WITHIN


@pytest.mark.parametrize("name", WITHIN.names)
def test_null_cohorts_seldom_show_an_effect(name):
    assert WITHIN.faults(name) == []
