import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist

from benchmarks.cohorts import cnp_cohort, hcp_cohort
from benchmarks.gradient_cohorts import few_patients
from benchmarks.nulls import ON_GRADIENTS
from bidsconn import Cohort, Regions, Skip
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.testing import SCENARIOS
from bidsconn.testing.calibration import preset
from bidsconn_plugins.gradients.embedding import aligned_gradients, diffusion_embedding

PEOPLE = Unrelated(0, subjects=6, regions=50)
FC = np.array([np.corrcoef(series.T) for series in PEOPLE.series()])


def textbook_embedding(matrix, components):
    """Coifman and Lafon's steps, one by one, with a general eigensolver."""
    rows = matrix - np.diag(matrix.diagonal())
    rows[rows < np.sort(rows)[:, [-(len(rows) // 10)]]] = 0
    affinity = 1 - np.arccos(1 - cdist(rows, rows, "cosine")) / np.pi
    affinity /= np.sqrt(np.outer(affinity.sum(axis=0), affinity.sum(axis=0)))
    values, vectors = np.linalg.eig(affinity / affinity.sum(axis=1, keepdims=True))
    kept = np.argsort(-values.real)[1 : components + 1]
    return (vectors[:, kept] * np.sqrt(len(rows)) * values[kept] / (1 - values[kept])).real


@pytest.mark.parametrize("size", [50, 210])  # each side of the change of solver
def test_the_embedding_is_the_textbooks(size):
    matrix = np.corrcoef(Unrelated(0, 1, size).series()[0].T)
    found, expected = diffusion_embedding(matrix, 10), textbook_embedding(matrix, 10)
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-6)


@pytest.mark.parametrize("copies", [4, 8])
def test_both_solvers_find_every_mode_of_a_repeated_eigenvalue(monkeypatch, copies):
    part = 160 // copies
    matrix = np.kron(np.eye(copies), FC[0, :part, :part])
    by_lanczos = diffusion_embedding(matrix, 10)
    monkeypatch.setattr("bidsconn_plugins.gradients.embedding.LANCZOS_FROM", np.inf)
    dense = diffusion_embedding(matrix, 10)
    assert dense[:, : copies - 1].any(axis=0).all()
    np.testing.assert_allclose(by_lanczos @ by_lanczos.T, dense @ dense.T, atol=1e-9)


def test_features_are_each_persons_embedding_rotated_onto_that_of_the_mean():
    result = Cohort.from_arrays(fc=FC, regions=PEOPLE.atlas, nprocs=1).run("gradients")
    template = result.tables["template"].frame.drop(columns="region").to_numpy()
    expected = textbook_embedding(FC.mean(axis=0), 10)
    np.testing.assert_allclose(np.abs(template), np.abs(expected), atol=1e-6)
    sizes = np.linalg.norm(expected, axis=0)
    assert result.summary["variance_explained"] == pytest.approx(sizes / sizes.sum())
    own = textbook_embedding(FC[2], 10)
    own = (own @ orthogonal_procrustes(own, template)[0])[:, :3]
    for column, name in enumerate(["first", "second", "third"]):
        np.testing.assert_allclose(result.features[name].values[2], own[:, column], atol=1e-6)
    dispersion = cdist(own, [own.mean(axis=0)]).mean()
    assert result.features["dispersion"].values[2] == pytest.approx(dispersion, abs=1e-6)


@pytest.mark.parametrize("regions", [PEOPLE.atlas, Regions(PEOPLE.atlas.names)])
def test_signs_and_order_do_not_follow_the_order_of_people_or_regions(regions):
    order = np.random.default_rng(0).permutation(50)
    one = aligned_gradients(FC, regions)
    other = aligned_gradients(3 * FC[::-1, order][:, :, order], regions.take(order))
    assert other.directions == one.directions
    np.testing.assert_allclose(other.people, one.people[::-1, order], atol=1e-7)


def test_no_value_depends_on_the_groups_or_the_workers():
    def features(groups, nprocs):
        settings = {"phenotypes": {"group": groups}, "group_column": "group", "nprocs": nprocs}
        feature = Cohort.from_arrays(fc=FC, **settings).feature("gradients.first")
        return np.r_[feature.values, *feature.controls.values()], feature.covariates

    np.testing.assert_equal(features(list("aabbbb"), 1), features(list("bababa"), 2))


def test_sessions_share_a_template_though_people_drop_out():
    first = SCENARIOS["two sessions"].make(0)
    second = first.other_sessions()["2"]
    assert len(second) < len(first)
    one, other = (own.run("gradients").tables["template"].frame for own in (first, second))
    np.testing.assert_allclose(one["first"], other["first"], atol=1e-8)


def test_a_disconnected_region_and_a_person_without_sc():
    sc = PEOPLE.sc()
    sc[0][3] = sc[0][:, 3] = 0
    result = Cohort.from_arrays(fc=FC, sc=[*sc[:5], None], nprocs=1).run("gradients", measure="sc")
    assert list(result.left_out) == ["sub-006"]
    assert np.isfinite(result.features["first"].values).all(axis=1).tolist() == [True] * 5 + [False]


def test_few_regions_or_a_flat_matrix_are_skipped():
    with pytest.raises(Skip, match="needs 10 regions"):
        aligned_gradients(FC[:, :9, :9], Regions.numbered(9))
    with pytest.raises(Skip, match="no gradient"):
        aligned_gradients([np.full((20, 20), 0.3)], Regions.numbered(20))


def test_a_flat_matrix_of_any_size_has_no_gradient():
    for size in range(10, 130):
        found = diffusion_embedding(np.full((size, size), 0.3), min(10, size // 2))
        np.testing.assert_array_equal(found, np.zeros((size, min(10, size // 2))))


def test_noisier_patients_differ_only_without_the_controls_and_moved_regions_are_found():
    def run(fault):
        cohort = few_patients(0, fault)
        return cohort, cohort.run("association", **ON_GRADIENTS["association"], permutations=199)

    cohort, result = run("noise")
    dispersion = cohort.feature("gradients.dispersion").values
    is_patient = cohort.groups.labels == 1
    assert dispersion[is_patient].mean() < dispersion[~is_patient].mean() - dispersion.std()
    assert not any(finding.significant for finding in result.findings)
    cohort, result = run("moved")
    table = result.tables["gradientsFirst"].frame
    found = np.flatnonzero(table["p_max"] <= 0.05)
    assert table["p"].argmin() in set(found) & set(range(8))


def test_the_hcps_first_gradient_runs_from_sensory_to_default_mode_cortex(data):
    cohort = preset(hcp_cohort(data), {"coupling": {"permutations": 19, "surrogates": 19}})
    result = cohort.run("gradients")
    gradient = result.tables["template"].frame["first"]
    ranked = gradient.groupby(cohort.regions.networks).mean().sort_values().index
    assert set(ranked[:2]) == {"Vis", "SomMot"} and ranked[-1] == "Default"
    assert result.summary["directions"][0] == "from sensory to default-mode cortex"
    first = cohort.run("maps").tables["comparisons"].frame.iloc[0]
    assert (first["feature"], first["map"]) == ("coupling.regional", "gradients.first")
    coupling = cohort.feature("coupling.regional").values[0]
    assert first["r"] == pytest.approx(np.corrcoef(coupling, gradient)[0, 1])
    assert (first["r"], first["p"]) == pytest.approx((-0.24, 0.095), abs=0.01)


def test_a_gradient_that_parts_cortex_from_subcortex_is_named_so(data):
    directions = cnp_cohort(data).run("gradients", control=False).summary["directions"]
    assert directions[:3] == [
        "from the networks to the regions outside them",
        "from somatomotor to visual cortex",
        "from sensory to default-mode cortex",
    ]
