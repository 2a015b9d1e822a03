import numpy as np
import pytest

from bidsconn import Cohort, Simulation, Skip, UsageError, to_edges, to_matrix
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats.descriptive import rank
from bidsconn.stats.geometry import Geometry
from bidsconn.stats.spatial import Surrogates, flips
from bidsconn.testing.scenarios import brain_cohort
from bidsconn_plugins.lasso.gains import _surrogate_masks, gain_tests
from bidsconn_plugins.lasso.variants import pooled_lasso, structural_lasso

QUICK = {"permutations": 99, "folds": 3, "deltas": (), "floors": (0.1,)}
SIMULATION = Simulation(12, 20, 200)
SERIES = [SIMULATION.series(person) for person in range(12)]
SC = np.array([SIMULATION.sc(person) for person in range(12)])


def run(series=SERIES, sc=SC, nprocs=1, accept=(), **options):
    settings = {"regions": SIMULATION.atlas, "accept": accept, "nprocs": nprocs}
    cohort = Cohort.from_arrays(series, list(sc), **settings)
    return cohort.run("lasso", **QUICK | options)


def test_planted_structure_is_found_whatever_the_workers():
    result = run()
    summary = result.summary
    assert summary["r2_structural"] > summary["r2_random"] > 0
    assert max(summary["gain_over_nonstructural_p"], summary["gain_over_random_p"]) <= 0.05
    assert run(nprocs=2).summary == summary
    assert all(figure.draw().axes for figure in result.figures)


def test_sc_that_knows_only_distance_predicts_but_is_no_finding():
    cohorts = (brain_cohort(seed, subjects=4, regions=30, patterns="none") for seed in range(20))
    summaries = [cohort.run("lasso", **QUICK | {"permutations": 19}).summary for cohort in cohorts]
    assert min(summary["gain_over_random"] for summary in summaries) > 0.02
    for control in ("nonstructural", "random", "nearest"):
        assert sum(summary[f"gain_over_{control}_p"] <= 0.05 for summary in summaries) <= 3


def test_wiring_each_region_to_its_nearest_wins_nothing_in_series_that_follow_distance():
    people = Unrelated(subjects=6, regions=40, patterns="none")
    nearest = people.atlas.distances.argsort(axis=1).argsort(axis=1) < 5
    sc = [1.0 * (nearest | nearest.T)] * 6
    cohort = Cohort.from_arrays(people.series(), sc, regions=people.atlas, nprocs=1)
    assert not any(finding.significant for finding in cohort.run("lasso", **QUICK).findings)


def test_surrogate_masks_are_the_support_dealt_by_length():
    weight, geometry, targets = to_edges(SC.mean(axis=0)), Geometry.of(SIMULATION.atlas), [7, 2]
    support = weight > np.quantile(weight, 0.8)
    mask, whole = (
        _surrogate_masks(support, weight, geometry, targets),
        Surrogates(rank(weight), geometry),
    )
    assert np.array_equal(mask(np.ones(20)), to_matrix(support)[targets])
    for signs in flips(20, 5, np.random.default_rng(0)):
        dealt = geometry.by_length(support, whole.edges(signs))
        assert np.array_equal(mask(signs), to_matrix(dealt)[targets])


def test_held_out_people_do_not_shape_the_fit():
    result = run()
    tested = [int(name[4:]) - 1 for name in result.tables["people"].frame["participant_id"]]
    series, sc = list(SERIES), SC.copy()
    for person in tested:
        series[person], sc[person] = series[person][:, ::-1], 100 * sc[person, ::-1, ::-1]
    changed = run(series, sc, accept=["scale", "region-order"])
    assert changed.summary["r2_lasso"] < result.summary["r2_lasso"]
    for name, coefficients in result.matrices.items():
        assert np.array_equal(changed.matrices[name], coefficients)


def test_correlation_matrices_alone_give_the_same_result():
    fc = [np.corrcoef(series.T) for series in SERIES]
    cohort = Cohort.from_arrays(sc=list(SC), fc=fc, regions=SIMULATION.atlas)
    assert cohort.run("lasso", **QUICK).summary == pytest.approx(run().summary)


def test_a_disconnected_region_has_no_structural_score():
    sc = SC.copy()
    sc[:, 3] = sc[:, :, 3] = 0
    result = run(sc=sc)
    table = result.tables["regions"].frame
    assert result.summary["r2_structural"] == pytest.approx(table["r2_structural"].sum() / 20)
    assert list(np.flatnonzero(table["r2_structural"].isna())) == [3]
    assert table["r2_lasso"].notna().all()


def test_dense_sc_is_capped_or_leaves_nothing_to_test():
    assert run(sc=SC + 1).summary["support_density"] == pytest.approx(0.3)
    result = run(sc=np.ones_like(SC))
    assert result.summary["r2_nonstructural"] is result.summary["gain_over_random_p"] is None
    assert all(figure.draw().axes for figure in result.figures)


def test_without_coordinates_there_is_no_nearest_control_and_no_test():
    result = Cohort.from_arrays(SERIES, list(SC)).run("lasso", **QUICK)
    assert result.summary["r2_nearest"] is result.summary["gain_over_random_p"] is None
    assert result.summary["gain_over_random"] > 0 and result.findings[0].untestable
    assert "coordinates" in " ".join(result.notes)


def test_people_can_be_fitted_alone():
    assert run(SERIES[:1], SC[:1], per_person=True).summary["r2_structural"] > 0
    result = run(SERIES[:3], SC[:3], per_person=True)
    assert result.features["r2_lasso"].values.shape == (3, 20)
    assert result.summary["gain_over_nonstructural_p"] < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"series": SERIES[:2], "sc": SC[:2]}, "3 unrelated people"),
        ({"sc": -SC}, "negative"),
        ({"sc": 0 * SC}, "no structural edge"),
        ({"series": [series[:12] for series in SERIES], "per_person": True}, "too few to split"),
    ],
)
def test_unusable_data_are_skipped(given, message):
    with pytest.raises(Skip, match=message):
        run(**given)


def test_a_share_above_one_is_refused():
    with pytest.raises(UsageError, match="deltas"):
        run(deltas=(2,))


def test_real_series_follow_structure_but_no_better_than_distance(btc):
    summary = btc.run("lasso", **QUICK).summary
    assert summary["r2_lasso"] > summary["r2_structural"] > summary["r2_nonstructural"] + 0.05
    assert min(summary["gain_over_random_p"], summary["gain_over_nearest_p"]) > 0.05


def test_thresholded_correlations_are_skipped():
    fc = [1.0 * (np.corrcoef(series.T) > 0.2) for series in SERIES]
    with pytest.raises(Skip, match="thresholding"):
        Cohort.from_arrays(None, list(SC), fc=fc, nprocs=1).run("lasso", **QUICK)


def test_one_call_on_a_persons_arrays_gives_what_the_analysis_does():
    result = run(SERIES[:1], SC[:1], per_person=True)
    fit = structural_lasso(SERIES[0], SC[0], regions=SIMULATION.atlas, folds=3, floors=[0.1])
    for name in ("structural", "random", "adaptive"):
        assert fit.r2[name].mean() == pytest.approx(result.summary[f"r2_{name}"])
    test = gain_tests(fit, SIMULATION.atlas, permutations=99)["random"]
    assert test.p == result.summary["gain_over_random_p"]
    with pytest.raises(ValueError, match="do not fit"):
        structural_lasso(SERIES[0].T, SC[0])


def test_one_call_on_a_cohorts_arrays_gives_what_the_analysis_does():
    fit = pooled_lasso([np.corrcoef(series.T) for series in SERIES], SC, folds=3, floors=[0.1])
    assert fit.r2["structural"].mean() == pytest.approx(run().summary["r2_structural"])
