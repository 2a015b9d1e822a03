import numpy as np
import pytest

from bidsconn import Cohort, Simulation, Skip, to_edges, to_matrix

REGIONS = Simulation(regions=8).atlas
RNG = np.random.default_rng(0)
MOTION, AGE, NOISE = RNG.gamma(4, 0.05, 30), RNG.uniform(20, 60, 30), RNG.normal(0, 0.05, (30, 28))
LENGTHS = to_edges(REGIONS.distances)


def run(edges, motion=MOTION, **settings):
    cohort = Cohort.from_arrays(
        fc=[to_matrix(row, 1) for row in edges],
        regions=REGIONS,
        phenotypes={"mean_fd": motion, "age": AGE},
        nprocs=1,
        **settings,
    )
    return cohort.run("quality", permutations=99)


def test_qcfc_is_the_partial_correlation_in_those_who_have_motion():
    edges = NOISE + np.outer(MOTION, 0.5 - LENGTHS / LENGTHS.max())
    edges[:, 0] = 0.25
    result = run(edges, np.r_[np.nan, MOTION[1:]], covariates=["age"])
    nuisance, values = np.c_[np.ones(29), AGE[1:]], np.c_[MOTION, edges[:, 1:]][1:]
    expected = np.corrcoef((values - nuisance @ np.linalg.lstsq(nuisance, values)[0]).T)[0, 1:]
    np.testing.assert_allclose(to_edges(result.matrices["qcfc"]), [np.nan, *expected])
    assert result.summary["qcfc"] == pytest.approx(np.abs(expected).mean())
    assert result.summary["distance_r"] == pytest.approx(np.corrcoef(expected, LENGTHS[1:])[0, 1])
    assert result.summary["qcfc_p"] == result.summary["distance_r_p"] == 0.01
    assert result.figure("motion").axes


@pytest.mark.parametrize("covariates", [None, ["mean_fd", "age"]])
def test_motion_is_never_adjusted_for_itself_and_is_a_warning(covariates):
    result = run(NOISE + MOTION[:, None], np.r_[-9999, MOTION[1:]], covariates=covariates)
    assert result.adjustment.covariates == ["age"]
    assert result.summary["qcfc"] > 0.8
    assert all(finding.harmful for finding in result.findings)


def test_nothing_is_tested_where_nothing_varies():
    result = run(NOISE[[0] * 30])
    assert result.summary["qcfc_p"] is None and not result.findings
    assert "QC-FC needs" in result.notes[0]


def test_motion_that_age_determines_is_described_but_not_tested():
    result = run(NOISE, AGE / 100)
    assert result.summary["qcfc_p"] is None and "--covariates none" in result.notes[0]


def test_unknown_motion_is_a_skip():
    with pytest.raises(Skip, match="motion is unknown"):
        run(NOISE, np.full(30, np.nan))
