"""The quick calibration of the tests of a phenotype."""

import pytest

from benchmarks.quick_calibration import PHENOTYPE


@pytest.mark.parametrize("name", PHENOTYPE.names)
def test_null_cohorts_seldom_show_an_effect(name):
    assert PHENOTYPE.faults(name) == []
