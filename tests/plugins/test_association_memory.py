"""`association` holds no copy of everyone's edges in memory, whatever the model."""

import tracemalloc

import numpy as np
import pytest

from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats import blocks
from bidsconn.testing.scenarios import _with_follow_up
from bidsconn_plugins.association import linear, resampling


@pytest.fixture(scope="module")
def cohort():
    """Two sessions at two sites, and some miss the second."""
    people = Unrelated(0, 400, 70, volumes=30)
    table = people.phenotypes.assign(site=np.repeat(["a", "b"], 200))
    cohort = _with_follow_up(people, table, [(people.series(visit), None) for visit in (0, 1)])
    for one in (cohort, *cohort.other_sessions().values()):
        one.matrices("fc")
    return cohort


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"combat": True, "sessions": False},
        {"model": "group * session"},
        {"model": "group", "sessions": "average"},
    ],
    ids=str,
)
def test_edges_go_to_working_files_and_give_the_same_result(cohort, options, monkeypatch):
    options = {"features": "fc", "permutations": 19} | options
    expected = cohort.run("association", **options).summary
    monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 2**16)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**14)
    monkeypatch.setattr(linear, "LEAST_COLUMNS", 64)
    monkeypatch.setattr(resampling, "BLOCK_COLUMNS", 64)
    tracemalloc.start()
    try:
        # Another threshold, so that the first result is not simply given again.
        found = cohort.run("association", **options, threshold=3.3).summary
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found["p"] == pytest.approx(expected["p"])
    assert peak < 0.75 * cohort.fc.edges.nbytes
