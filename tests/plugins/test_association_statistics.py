import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.sparse.csgraph import connected_components

from benchmarks import intervals
from bidsconn import Context, Skip, edge_indices, to_matrix
from bidsconn.stats import Design
from bidsconn_plugins.association import linear, logscale, nbs, resampling
from bidsconn_plugins.association.effects import associate
from bidsconn_plugins.association.reliability import intraclass

GROUPS = (np.arange(36) < 11).astype(float)
ENDS = ("effect_low", "effect_high")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(values, design, nulls, tested=GROUPS, threshold=None):
    contrast = linear.Contrast("", tested, design.matrix)
    families, sites = design.families, design.sites
    return resampling.mass_test(
        values, [contrast], families, nulls, Context(), threshold, None, sites
    )


def hc2(values, design):
    model = sm.OLS(values, np.c_[GROUPS, design.matrix], missing="drop")
    return model.fit(cov_type="HC2")


def test_two_plain_groups_give_welchs_t(rng):
    values, design = rng.normal(size=(36, 5)), Design(36)
    tests = run(values, design, resampling.draw_nulls(design, 19, rng))
    expected = stats.ttest_ind(values[:11], values[11:], equal_var=False).statistic
    np.testing.assert_allclose(tests["t"][0], expected)


@pytest.mark.parametrize(
    "phenotype", [GROUPS, GROUPS > 0, [None, np.nan, *np.where(GROUPS, "b", "a")[2:]]]
)
def test_a_phenotype_may_be_numbers_booleans_or_text(rng, phenotype):
    values, design = rng.normal(size=36), Design(36, rng.normal(size=36))
    found = associate(values, phenotype, design=design, permutations=19)
    expected = hc2(np.where(found.model.people, values, np.nan), design)
    assert found.model.people.sum() == (34 if phenotype[0] is None else 36)
    assert found.tests["t"][0, 0] == pytest.approx(expected.tvalues[0])


def test_a_covariate_without_a_name_is_numbered(rng):
    with pytest.raises(Skip, match="collinear with 'covariate 1'"):
        associate(rng.normal(size=36), GROUPS, design=Design(36, GROUPS))


def test_effects_are_those_of_complete_cases(rng):
    values, design = (
        rng.normal(size=(36, 5)),
        Design(36, rng.normal(size=36), sites=np.arange(36) % 2),
    )
    values[::5, 1], values[:11, 2], values[:, 3], values[5:26, 4] = np.nan, np.nan, 7, np.nan
    tests = run(values, design, resampling.draw_nulls(design, 19, rng))
    for column in (0, 1):
        expected = hc2(values[:, column], design)
        assert tests["effect"][0, column] == pytest.approx(expected.params[0])
        assert tests["d"][0, column] == pytest.approx(expected.params[0] / expected.scale**0.5)
        margins = [abs(tests[end][0, column] - expected.params[0]) for end in ENDS]
        assert 2 < min(margins) / expected.bse[0] < 2.3
    assert np.isnan([tests[key][0, 2:] for key in ("effect", "t", "p", "q", "p_max")]).all()


@pytest.mark.parametrize("n_sites", [1, 3])
def test_draws_are_refits_of_flipped_and_permuted_residuals(rng, n_sites):
    values = rng.normal(size=(36, 2))
    design = Design(36, rng.normal(size=(36, 2)), sites=np.arange(36) % n_sites)
    signs, orders = resampling.draw_nulls(design, 5, rng)
    residuals = design.residualize(values)
    moved = [residuals * signs[:, :, None], residuals[orders.argsort(axis=1)]]
    expected = [
        [max(abs(hc2(column, design).tvalues[0]) for column in draw.T) for draw in null]
        for null in moved
    ]
    np.testing.assert_allclose(run(values, design, [signs, orders]).maxima, expected, rtol=1e-4)


@pytest.mark.parametrize("effect", [0, 0.55, 2])
def test_stopping_changes_no_significant_result(rng, monkeypatch, effect):
    design = Design(36, rng.normal(size=36), sites=np.arange(36) % 2, families=np.arange(36) // 2)
    nulls, drawn = resampling.draw_nulls(design, 499, rng), set()
    for _ in range(8):
        values = rng.normal(size=(36, 435)) + effect * np.outer(GROUPS, np.arange(435) % 9 == 0)
        whole = run(values, design, nulls, threshold=3.1)
        with monkeypatch.context() as patched:
            patched.setattr(resampling, "LEAST_TO_STOP", 0)
            stopped = run(values, design, nulls, threshold=3.1)
        drawn.add(stopped.maxima.shape[1])
        for name in ("p", "q", "p_max", "p_network"):
            passed = stopped[name] <= 0.05
            assert stopped[name][passed] == pytest.approx(whole[name][passed], rel=0.03)
            assert passed.sum() >= 0.9 * (whole[name] <= 0.05).sum()
    assert min(drawn) == (499 if effect == 2 else 100)


def test_a_small_noisy_group_does_not_inflate_the_family_wise_error(rng):
    design = Design(36)
    signs, orders = resampling.draw_nulls(design, 99, rng)
    cohorts = rng.normal(size=(100, 36, 100)) * (1 + 2 * GROUPS[:, None])

    def rate(nulls):
        return np.mean([run(values, design, nulls)["p_max"].min() < 0.0501 for values in cohorts])

    assert rate([signs, orders]) < 0.1 < rate([orders])


def test_twins_keep_the_rate_and_the_coverage(rng):
    design = Design(36, families=np.arange(36) // 2)
    values = rng.normal(size=(18, 2000))[design.families] + 0.3 * rng.normal(size=(36, 2000))
    tests = run(values, design, resampling.draw_nulls(design, 499, rng), design.families % 2.0)
    assert 0.03 < (tests["p"] <= 0.05).mean() < 0.065
    assert 0.025 < (tests["effect_low"] * tests["effect_high"] > 0).mean() < 0.065


def test_the_largest_network_is_counted_in_edges(rng):
    marked, first = rng.random((20, 435)) < np.linspace(0, 0.06, 20)[:, None], edge_indices(30)[0]
    expected = [
        np.bincount(connected_components(to_matrix(row))[1][first[row]], minlength=1).max()
        for row in marked
    ]
    assert nbs.largest_networks(marked).tolist() == expected


def test_a_planted_network_is_found_across_blocks_of_edges(rng):
    first, second = edge_indices(50)
    planted, design = (second == 49) & (first % 3 == 0), Design(36)
    values = rng.normal(size=(36, 1225)) + 2.5 * np.outer(GROUPS, planted)
    tests = run(values, design, resampling.draw_nulls(design, 99, rng), threshold=3.5)
    assert (tests["network"][0, planted] == 1).all()
    assert tests["p_network"][0, planted].max() < 0.05
    assert not (tests["p_network"][tests["network"] > 1] < 0.05).any()


@pytest.mark.parametrize("shape", intervals.SHAPES)
def test_intervals_cover_on_heavy_tails(rng, shape):
    shares = [share for _, share in intervals.association(intervals.SHAPES[shape], GROUPS, rng)]
    assert min(shares) >= 0.92
    assert np.mean(shares) < 0.98


def test_a_lone_skewed_column_is_told_from_a_normal_one(rng):
    def share(draws):
        return np.mean([logscale.takes_logs([values], "auto", "") for values in draws])

    noise = rng.normal(size=(200, 36, 1))
    assert share(np.exp(0.6 * noise)) > 0.9
    assert share(10 + noise) < 0.05


def test_intraclass_correlations_are_those_of_the_analysis_of_variance(rng):
    sessions = rng.normal(size=(20, 1)) + rng.normal(size=(20, 2)) + np.array([0, 1])
    people, visits = np.kron(np.eye(20), np.ones((2, 1))), np.tile([0, 1], 20)
    error = sm.OLS(sessions.ravel(), np.c_[people, visits]).fit().scale
    rows, columns = 2 * sessions.mean(axis=1).var(ddof=1), 20 * sessions.mean(axis=0).var(ddof=1)
    found = intraclass(sessions[:, :1], sessions[:, 1:], np.ones((20, 1)), np.arange(20))
    low = rows / error / stats.f.ppf(0.975, 19, 19)
    assert found["icc"] == pytest.approx((rows - error) / (rows + error))
    assert 0 <= (low - 1) / (low + 1) - found["icc_low"] + 1e-12 < 0.15
    assert found["icc_agreement"] == pytest.approx(
        (rows - error) / (rows + error + (columns - error) / 10)
    )
