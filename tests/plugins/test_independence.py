import io
from itertools import permutations

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import mutual_info_score
from sklearn.metrics.pairwise import rbf_kernel

from bidsconn import Cohort, Context, Simulation, Skip, to_edges, to_matrix
from bidsconn.stats import Design, matching, permutation, permutation_p
from bidsconn.stats.dependence import hsic
from bidsconn_plugins.independence.hsic import (
    Subcohort,
    kernel_tests,
    pairwise_statistics,
    pairwise_tests,
)
from bidsconn_plugins.independence.kernels import (
    approximate_products,
    exact_products,
    fourier_frequencies,
    gaussian_kernel,
    mean_embedding,
    path_histogram,
    squared_distances,
    walk_features,
    walk_growth,
)

TRUTH = Simulation(subjects=30, regions=16, volumes=100)
SC = [TRUTH.sc(person) for person in range(30)]
SERIES = [TRUTH.series(person) for person in range(30)]
FC = [np.corrcoef(series.T) for series in SERIES]


def run(series=SERIES, sc=SC, **given):
    return Cohort.from_arrays(series, sc, nprocs=1, **given).run("independence", permutations=199)


def test_random_walk_kernel_equals_the_product_graph():
    star = to_matrix(3.0 * (np.arange(120) < 15))
    some = [SC[0], 2 * SC[1], star, 0 * star]
    features = walk_features(np.array([walk_growth(g, 0.9) for g in some]), 0.9)
    decay = 0.9 / max(np.linalg.eigvalsh(graph)[-1] for graph in some) ** 2
    expected = [
        [np.linalg.inv(np.eye(256) - decay * np.kron(a, b)).sum() for a in some] for b in some
    ]
    np.testing.assert_allclose(256 * features @ features.T, expected, rtol=1e-9)


def test_shortest_path_kernel_counts_pairs_of_paths_in_one_bin():
    some = [SC[0], to_matrix(to_edges(SC[1]) * (np.arange(120) >= 15))]
    paths = [to_edges(shortest_path(g[g > 0].mean() / np.where(g, g, np.inf))) for g in some]
    bins = [np.round(4 * np.log2(lengths)) for lengths in paths]
    first, second = map(path_histogram, some)
    assert first @ second == pytest.approx(np.equal.outer(*bins).mean())
    assert second[-1] == 15 / 120


def test_mmd_equals_the_unbiased_estimator_and_random_features_approach_it():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 4)), rng.normal(0, 2, (50, 4))
    own = [to_edges(rbf_kernel(values, gamma=1 / 9)).mean() for values in (x, y)]
    expected = sum(own) - 2 * rbf_kernel(x, y, gamma=1 / 9).mean()
    assert squared_distances(exact_products([x, y], 3))[0, 1] == pytest.approx(expected, 1e-4)
    waves = fourier_frequencies(4, 4000, 3, rng)
    embeddings = np.array([mean_embedding(values, waves) for values in (x, y)])
    products = approximate_products(embeddings, np.array([600, 50]))
    assert squared_distances(products)[0, 1] == pytest.approx(expected, 0.05)


def test_hsic_is_the_u_statistic():
    x, y = np.random.default_rng(1).normal(size=(2, 7, 3))
    first, second = gaussian_kernel(x @ x.T), gaussian_kernel(y @ y.T)
    np.testing.assert_allclose(first, np.exp(-(squareform(pdist(x) / np.median(pdist(x))) ** 2)))
    i, j, q, r = np.transpose(list(permutations(range(7), 4)))

    def unbiased(a, b):
        return np.mean(a[i, j] * (b[i, j] + b[q, r] - 2 * b[i, q]))

    order = np.roll(np.arange(7), 2)
    scale = np.sqrt(unbiased(first, first) * unbiased(second, second))
    expected = unbiased(first, second[np.ix_(order, order)]) / scale
    assert hsic(first, second)(order[None])[0, 0] == pytest.approx(expected, abs=1e-6)


def test_pairwise_statistics_equal_those_of_the_pairs():
    rng = np.random.default_rng(2)
    x, order = rng.normal(size=(33, 3)), rng.permutation(33)
    y = x + rng.normal(0, 0.5, x.shape)
    found = pairwise_statistics([pdist(x)], [pdist(y[order.argsort()])])(order[None])[0]
    kernels, bins = [], []
    for distances in (pdist(x), pdist(y)):
        kernel = rbf_kernel(distances[:, None], gamma=np.median(pdist(distances[:, None])) ** -2)
        kernel = kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()
        kernels.append(kernel / np.linalg.norm(kernel))
        bins.append(distances.argsort().argsort() * 4 // 528)
    assert found[0] == pytest.approx((kernels[0] * kernels[1]).sum(), rel=0.03)
    assert found[1] == pytest.approx(mutual_info_score(*bins))


@pytest.mark.parametrize("twins", [False, True])
def test_a_covariate_that_bends_both_sides_is_no_dependence(twins):
    rng, rejected = np.random.default_rng(3), []
    families = np.arange(40) // (1 + twins)
    for _ in range(60):
        age, noise = rng.uniform(-2, 2, 40)[families], rng.normal(size=(2, 2, 40, 300))
        x, y = np.exp(age[:, None] * rng.normal(0, 0.5, (2, 1, 300))) + noise[0, :, :] / 2
        x, y = x + noise[1, 0, families], y + noise[1, 1, families]
        design = Design(40, np.c_[age, rng.normal(size=40)], families=families)
        adjust = Subcohort(design, x, np.arange(40))
        test = hsic(*(gaussian_kernel(adjust.of_features(values)) for values in (x, y)))
        rows = adjust.blocks
        values = test(np.vstack([np.arange(rows.n), rows.permutations(99, rng)]))[:, 0]
        rejected.append(permutation_p(values[0], values[1:]) <= 0.05)
    assert np.mean(rejected) < 0.15


def test_large_cohorts_stop_once_the_answer_is_plain(monkeypatch):
    monkeypatch.setattr(permutation, "FIRST_WORK", 0)
    x, y = np.random.default_rng(4).normal(size=(2, 60, 5))
    related, unrelated = (
        permutation.permute_people(hsic(x @ x.T, z @ z.T), Design(60), 9999, Context(), work=1)[0]
        for z in (x, y)
    )
    assert (related.p, len(related.draws)) == (1e-4, 100)
    assert unrelated.p > 0.05 and len(unrelated.draws) < 2000


def related_people(rng, n, shared):
    """FC, series, SC and a design. Site, age and family act on both sides, and so does `shared`."""
    families = np.arange(n) // 2
    sites, age = families % 3, rng.uniform(-2, 2, n)[families]
    own = shared * rng.normal(size=(n, 2))
    fc, sc = (
        np.c_[own, np.eye(3)[sites], np.exp(age / 2), age**2 / 2] @ rng.normal(size=(7, 28))
        + rng.normal(size=(n, 28))[families]
        + rng.normal(size=(n, 28)) * (1 + sites[:, None] / 2)
        for _ in range(2)
    )
    series = rng.normal(size=(n, 60, 1)) * fc[:, None, :8] + rng.normal(size=(n, 60, 8))
    return fc, series, sc + 30, Design(n, age, sites=sites, families=families)


def five_tests(fc, series, sc, design):
    kernels = kernel_tests(fc, sc, design=design, permutations=99)
    pairs = pairwise_tests(series, sc, design=design, permutations=99, exact=False, frequencies=32)
    graphs = kernels.graph_hsic, kernels.path_hsic
    return kernels.aligned_hsic, pairs.hsic, pairs.mutual_information, *graphs


def test_subcohorts_find_nothing_in_sites_families_and_covariates(monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 70)
    rng = np.random.default_rng(6)
    p = np.array([[test.p for test in five_tests(*related_people(rng, 140, 0))] for _ in range(30)])
    assert (p <= 0.05).mean() < 0.1 and (p.mean(axis=0) > 0.35).all()


def test_subcohorts_agree_with_the_whole_cohort(monkeypatch):
    fc, series, sc, _ = related_people(np.random.default_rng(7), 600, 1)
    whole = five_tests(fc, series, sc, None)
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 200)
    parts = five_tests(fc, series, sc, None)
    for exact, pooled in zip(whole[:2], parts, strict=False):
        assert pooled.value != exact.value and pooled.value == pytest.approx(exact.value, abs=0.03)
        assert pooled.p == exact.p == 0.01
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 15)
    result = run()
    assert "divided into 2 subcohorts" in result.methods
    assert result.summary["aligned_hsic_p"] == 0.005


def test_a_subcohort_of_equal_people_is_left_out(monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 15)
    found = kernel_tests(FC, SC[:15] + [SC[15]] * 15, design=Design(30, sites=np.arange(30) // 15))
    assert found.aligned_hsic.value == pytest.approx(
        kernel_tests(FC[:15], SC[:15]).aligned_hsic.value
    )


def test_planted_dependence_is_found_and_drawn():
    result = run()
    assert result.summary["aligned_hsic_p"] == 0.005 and result.summary["pairwise_hsic_p"] < 0.05
    for figure in result.figures:
        figure.draw().savefig(io.BytesIO(), dpi=20)


def test_plain_arrays_give_the_numbers_of_the_analysis():
    summary = run().summary
    aligned = kernel_tests(FC, SC, permutations=199).aligned_hsic
    assert aligned.value == pytest.approx(summary["aligned_hsic"], abs=1e-5)
    pairwise = pairwise_tests(SERIES, SC, permutations=199).hsic
    assert pairwise.value == pytest.approx(summary["pairwise_hsic"], abs=1e-5)


def test_the_scale_of_series_and_the_workers_change_nothing():
    scaled = [series * 10.0 ** (person % 4) + person for person, series in enumerate(SERIES)]
    other = Cohort.from_arrays(scaled, SC, nprocs=2).run("independence", permutations=199)
    assert other.summary == pytest.approx(run().summary, abs=1e-5)


def test_pairwise_tests_take_those_who_have_series():
    result = run(None, fc=FC)
    assert result.summary["pairwise_hsic_p"] is result.summary["pairwise_mi_p"] is None
    assert "need time series" in result.notes[0] and result.summary["graph_hsic_p"] > 0
    result = run(SERIES[:20] + [None] * 10, fc=[None] * 20 + FC[20:])
    assert "20 people" in result.notes[0] and result.summary["pairwise_mi_p"] > 0


def test_dense_negative_sc_is_tested():
    result = run(sc=[to_matrix(to_edges(sc) - 0.01) for sc in SC])
    assert "negative" in result.notes[0] and result.summary["aligned_hsic_p"] == 0.005


def test_graphs_that_differ_only_in_labels_have_no_graph_test():
    orders = Design(16).permutations(30, np.random.default_rng(5))
    summary = run(sc=[SC[0][np.ix_(order, order)] for order in orders]).summary
    assert summary["graph_hsic_p"] is summary["path_hsic_p"] is None
    assert summary["aligned_hsic_p"] > 0


def test_skips_say_why():
    with pytest.raises(Skip, match="same SC"):
        run(sc=[SC[0]] * 30)
    with pytest.raises(Skip, match="needs 6 people"):
        run(SERIES[:1], SC[:1])
    with pytest.raises(Skip, match="degrees of freedom"):
        run(SERIES[:6], SC[:6], phenotypes={"age": [3.5, 1, 4, 1, 5, 9]}, covariates=["age"])
