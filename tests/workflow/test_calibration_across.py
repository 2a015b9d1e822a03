"""The quick calibration of the tests across people."""

import pytest

from benchmarks.quick_calibration import ACROSS


@pytest.mark.parametrize("name", ACROSS.names)
def test_null_cohorts_seldom_show_an_effect(name):
    assert ACROSS.faults(name) == []
