import numpy as np
import pytest

from bidsconn import Cohort, Context, Finding, Simulation, edge_indices, to_matrix
from bidsconn.stats import Design, matching, wiring
from bidsconn.stats.wiring import specificity_test, wiring_test

REGIONS = 16
FIRST, SECOND = edge_indices(REGIONS)


def sized(seed, people=40):
    """Streamline counts and correlations that share nothing but the sizes of people's regions."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.25, (people, REGIONS))
    expected = rng.lognormal(1, 1.5, len(FIRST)) * sizes[:, FIRST] * sizes[:, SECOND]
    signal = 1 / np.sqrt(1 + sizes**-2)
    fc = rng.uniform(0.1, 0.8, len(FIRST)) * signal[:, FIRST] * signal[:, SECOND]
    return 1.0 * rng.poisson(expected), fc + rng.normal(0, 0.04, fc.shape)


def without_region_factors(edges, log=False):
    scale = wiring._log_scale(edges) if log else np.asarray
    residuals = wiring._Residuals(edges, np.arange(len(edges)), scale)
    return np.hstack([residuals.both(some)[1] for some in residuals.blocks])


def outcome(sc, fc, seed=0):
    return wiring_test(sc, fc, Design(len(sc)), Context(seed))


def test_residuals_are_those_of_least_squares_in_blocks_of_any_size(monkeypatch):
    fc = sized(0)[1]
    mean, ends = fc.mean(axis=0), np.eye(REGIONS)[FIRST] + np.eye(REGIONS)[SECOND]
    gains = np.linalg.lstsq(mean[:, None] * ends, (fc - mean).T)[0].T
    rest = (fc - mean - mean * gains[:, FIRST] * gains[:, SECOND]).T
    terms = np.c_[ends, mean[:, None] * ends]
    expected = (rest - terms @ np.linalg.lstsq(terms, rest)[0]).T
    np.testing.assert_allclose(without_region_factors(fc), expected, atol=1e-7)
    monkeypatch.setattr(wiring, "BLOCK_VALUES", 500)
    monkeypatch.setattr(wiring, "LEAST_EDGES", 7)
    np.testing.assert_allclose(without_region_factors(fc), expected, atol=1e-7)


def test_sizes_relate_sc_to_fc_but_do_not_pass_for_wiring(monkeypatch):
    monkeypatch.setattr(wiring, "PERMUTATIONS", 199)
    tests = [outcome(*sized(seed), seed) for seed in range(120)]
    assert np.mean([test.raw_r for test in tests]) > 0.2
    assert abs(np.mean([test.edges.value for test in tests])) < 0.005
    assert np.mean([test.p <= 0.05 for test in tests]) < 0.09


def test_wiring_is_found_at_the_same_edges_or_at_others():
    sc, fc = sized(1, 80)
    own = without_region_factors(sc, log=True)
    assert outcome(sc, fc + 0.02 * own).edges.p == 1e-4
    elsewhere = outcome(sc, fc + 0.2 * np.roll(own, 37, axis=1))
    assert elsewhere.edges.p > 0.05 and elsewhere.p < 0.001


def test_the_scale_of_sc_does_not_matter():
    sc, fc = sized(2)
    assert outcome(1e-6 * sc, fc).summary == pytest.approx(outcome(sc, fc).summary, rel=1e-4)


def test_too_few_regions_leave_a_claim_untestable():
    sc, fc = sized(3)
    finding = outcome(sc[:, :6], fc[:, :6]).qualify(Finding("r", 0.5, 0, 0.001))
    assert finding.p is None and finding.untestable


def test_specificity_is_the_own_match_less_the_mean():
    matches = np.random.default_rng(0).normal(size=(20, 20)) + 2 * np.eye(20)
    test = specificity_test(matches, Design(20), 99, Context())
    others = matches[~np.eye(20, dtype=bool)]
    assert test.value == pytest.approx(matches.diagonal().mean() - others.mean())
    assert test.p == 0.01
    assert specificity_test(np.ones((20, 20)), Design(20), 99, Context()).p is None


@pytest.mark.parametrize("analysis", ["independence", "inference", "cca"])
def test_no_analysis_puts_sizes_down_to_wiring(analysis):
    sc, fc = sized(4, 60)
    cohort = Cohort.from_arrays(
        sc=[to_matrix(row) for row in sc], fc=[to_matrix(row, 1) for row in fc], nprocs=1
    )
    result = cohort.run(analysis, permutations=39)
    p = [value for key, value in result.summary.items() if key.split("_")[-1] == "p" and value]
    assert min(p) == result.summary["own_wiring_p"] > 0.05
    assert not result.summary.get("regions_significant")
    assert not any(finding.significant for finding in result.findings)
    assert "may reflect regions' sizes" in result.findings[0].detail


def test_the_result_does_not_depend_on_the_workers():
    truth = Simulation(subjects=24, regions=16, volumes=100, coupling=0.3)
    one, two = (truth.cohort(nprocs=n).run("independence").summary for n in (1, 2))
    assert one == two


def test_groups_that_differ_in_both_sc_and_fc_are_no_sign_of_own_wiring():
    rng, group = np.random.default_rng(0), np.arange(40) % 2
    sc, fc = sized(0)
    sc = sc * np.exp(np.outer(group, rng.normal(0, 0.7, len(FIRST))))
    fc = fc + np.outer(group, rng.normal(0, 0.05, len(FIRST)))
    arrays = {"sc": [*map(to_matrix, sc)], "fc": [to_matrix(row, 1) for row in fc]}
    pooled, within = (
        wiring.own_wiring(
            Cohort.from_arrays(**arrays, phenotypes={"dx": group}, group_column=column), Context()
        )
        for column in (None, "dx")
    )
    assert pooled.p < 0.01 and within.p > 0.05


@pytest.mark.parametrize(
    "sizes", [[1500], [1351, 150], [1500, 500], [1500, 1500], [1500, 1351, 150]]
)
def test_subcohorts_are_full_so_that_few_pairs_are_lost_past_the_limit(sizes):
    parts = matching.subcohorts(Design(sum(sizes)), np.empty((0, 0)), np.random.default_rng(0))
    assert [len(part) for part in parts] == sizes
    assert sorted(np.concatenate(parts)) == list(range(sum(sizes)))


def test_subcohorts_agree_with_the_whole_cohort_and_keep_its_power(monkeypatch):
    sc, fc = sized(1, 180)
    own = without_region_factors(sc, log=True)
    same, elsewhere = fc + 0.01 * own, fc + 0.2 * np.roll(own, 37, axis=1)
    whole, whole_elsewhere = outcome(sc, same), outcome(sc, elsewhere)
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 60)
    pooled, pooled_elsewhere = outcome(sc, same), outcome(sc, elsewhere)
    assert 0 < abs(pooled.edges.value - whole.edges.value) < 0.01
    assert pooled_elsewhere.kernel.value == pytest.approx(whole_elsewhere.kernel.value, abs=0.02)
    assert max(pooled.edges.p, whole.edges.p, pooled_elsewhere.kernel.p) < 0.001


def test_subcohorts_find_nothing_in_sites_families_and_covariates(monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 40)
    monkeypatch.setattr(wiring, "PERMUTATIONS", 99)
    families, p = np.arange(120) // 2, []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        age, sites = rng.normal(size=120), families % 2
        shared = 0.3 * np.outer(age + sites, rng.normal(size=len(FIRST)))
        inherited = rng.normal(size=(2, 60, 120))[:, families]
        sc, fc = 9 + shared + inherited + rng.normal(size=(2, 120, 120))
        test = wiring_test(sc, fc, Design(120, age, sites=sites, families=families), Context(seed))
        p.append([test.edges.p, test.kernel.p])
    assert (np.abs(np.mean(p, axis=0) - 0.5) < 0.15).all() and np.mean(np.less(p, 0.05)) < 0.12
