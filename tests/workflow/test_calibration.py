"""A small, seeded version of the calibration benchmark. It catches gross faults only."""

from functools import partial

import pandas as pd
import pytest
from scipy.stats import binom

from benchmarks.calibration import options_for
from bidsconn.plugin.registry import installed
from bidsconn.testing import SCENARIOS, Scenario, rejection_rates
from bidsconn.testing.calibration import null_cohort


@pytest.mark.parametrize("name", installed().analyses)
def test_null_cohorts_seldom_show_an_effect_and_planted_ones_do(name):
    analysis = {name: options_for(name, exact=True)}
    rates = pd.concat(
        rejection_rates(analysis, scenario, range(4 * n, 4 * n + 4))
        for n, scenario in enumerate(SCENARIOS.values())
    )
    totals = rates.assign(found=rates["rate"] * rates["cohorts"]).groupby("key").sum()
    assert len(totals) and (totals["found"] <= binom.isf(1e-3, totals["cohorts"], 0.05)).all()
    if name != "quality":
        planted = Scenario(partial(null_cohort, coupling=1, group_effect=2))
        analysis = {name: options_for(name, exact=True, planted=True)}
        assert rejection_rates(analysis, planted, range(3))["rate"].max() > 0.5
