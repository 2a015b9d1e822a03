import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import oas

from bidsconn import (
    Analysis,
    Cohort,
    DataError,
    Feature,
    Participant,
    Regions,
    Result,
    Simulation,
    Skip,
    Table,
    UsageError,
    to_edges,
    to_matrix,
)
from bidsconn.model import matrices
from bidsconn.model.study import largest_complete

SIMULATION = Simulation(subjects=8, regions=10, volumes=60)


@pytest.fixture
def series():
    return [SIMULATION.series(person) for person in range(8)]


@pytest.fixture
def sc():
    return [SIMULATION.sc(person) for person in range(8)]


def test_pearson_and_covariance_are_unshrunk(series):
    cohort = Cohort.from_arrays(series)
    np.testing.assert_allclose(cohort.fc[3], np.corrcoef(series[3].T), atol=1e-12)
    np.testing.assert_allclose(cohort.matrices("covariance")[3], np.cov(series[3].T), atol=1e-12)


def test_partial_correlation_tends_to_the_correlation_of_residuals():
    x = Simulation(regions=6, volumes=50_000).series(0)
    rest = np.c_[np.ones(len(x)), x[:, 2:]]
    residuals = x[:, :2] - rest @ np.linalg.lstsq(rest, x[:, :2])[0]
    partial = Cohort.from_arrays([x]).matrices("partialcorrelation")[0]
    assert partial[0, 1] == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-3)


def test_partial_correlation_shrinks_as_scikit_learn_does_and_exists_at_any_rank():
    x = Simulation(regions=200, volumes=100).series(0)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    precision = np.linalg.inv(oas(x)[0])
    expected = -precision / np.sqrt(np.outer(*[precision.diagonal()] * 2))
    ours = Cohort.from_arrays([x]).matrices("partialcorrelation").edges[0]
    assert np.corrcoef(ours, to_edges(expected))[0, 1] > 0.999


def test_runs_on_other_scales_and_offsets_count_alike(series):
    plain = Cohort.from_arrays([series[:2]])
    scaled = Cohort.from_arrays([[series[0] * 10 + 500, series[1] / 10]])
    np.testing.assert_allclose(scaled.fc.edges, plain.fc.edges, atol=1e-12)
    np.testing.assert_allclose(scaled[0].covariance, plain[0].covariance, atol=1e-10)


@pytest.mark.parametrize(("band_pass", "share"), [(False, 1), (True, 0.28)])
def test_degrees_of_freedom_follow_the_band(band_pass, share):
    cohort = Simulation(subjects=1, volumes=400, band_pass=band_pass).cohort()
    assert cohort[0].dof == pytest.approx(400 * share, rel=0.12)


def test_a_constant_region_is_dropped_and_multivariate_measures_are_recomputed(series):
    expected = Cohort.from_arrays([x[:, 1:] for x in series]).matrices("partialcorrelation")
    series[2][:, 0] = 7
    cohort = Cohort.from_arrays(series)
    assert (len(cohort), len(cohort.regions)) == (8, 9)
    np.testing.assert_allclose(cohort.matrices("partialcorrelation").edges, expected.edges)


def test_a_person_who_lacks_many_regions_is_dropped_by_name(series):
    series[2][:, :4] = np.nan
    cohort = Cohort.from_arrays(series)
    assert len(cohort.regions) == 10
    assert cohort.left_out == {"sub-003": "lacks 4 regions that the others have"}


def test_dropping_keeps_the_most_data():
    present = np.ones((20, 30), bool)
    present[0, :10] = present[:8, 29] = False
    people, regions = largest_complete(present)
    assert (people.sum(), regions.sum()) == (19, 29)


def test_a_disconnected_region_is_not_missing(series, sc):
    sc[0][3] = sc[0][:, 3] = 0
    assert len(Cohort.from_arrays(series, sc).regions) == 10


def test_each_need_selects_its_own_people(series, sc):
    sc[1] = None
    phenotypes = {"age": [np.nan, *range(7)], "dx": [0, 0, 0, 1, 1, 1, 2, 0]}
    cohort = Cohort.from_arrays(
        series, sc, phenotypes=phenotypes, covariates="age", group_column="dx", groups=[1, 0]
    )
    assert cohort.left_out == {"sub-001": "no value for 'age'"}
    chosen = cohort.having("sc", "groups")
    assert set(chosen.left_out) == {"sub-001", "sub-002", "sub-007"}
    assert chosen.groups.labels.tolist() == [1, 0, 0, 0, 1]


def test_text_covariates_are_factors_whatever_their_case(series):
    phenotypes = {"sex": list("FMfmFMFM"), "scanner": [1, 2, 3, 1, 2, 3, 1, 2]}
    cohort = Cohort.from_arrays(
        series, phenotypes=phenotypes, covariates=["sex", "scanner"], categorical=["scanner"]
    )
    assert cohort.design.covariate_names == ["sex=M", "scanner=2", "scanner=3"]


def test_unknown_names_suggest_the_nearest(series, sc):
    with pytest.raises(UsageError, match="Did you mean 'age'"):
        Cohort.from_arrays(series, phenotypes={"age": range(8)}, covariates=["agee"])
    with pytest.raises(UsageError, match="Did you mean 'weight'"):
        Cohort.from_arrays(series, sc, sc_measure="wieght")
    with pytest.raises(UsageError, match="Did you mean 'covariates'"):
        Cohort.from_arrays(series, covariate=["age"])


def test_arrays_of_unequal_size_are_refused(series, sc):
    with pytest.raises(DataError, match="number of regions"):
        Cohort.from_arrays([x.T for x in series], sc)


def test_a_measure_from_fmri_is_refused_as_sc(series, sc):
    cohort = Cohort.from_arrays(series, sc, sc_measure="partialcorrelation")
    with pytest.raises(Skip, match="circular"):
        cohort.having("sc")


def test_density_and_transforms_keep_absent_edges_absent():
    sc = [to_matrix(np.array([0, 1, 2, 7, 20, 3.0]))]
    edges = {
        name: Cohort.from_arrays(sc=sc, sc_transform=name, sc_density=0.5).sc.edges[0]
        for name in ("none", "log", "rank")
    }
    np.testing.assert_allclose(edges["none"], [0, 0, 0, 7, 20, 3])
    np.testing.assert_allclose(edges["log"], np.log1p(edges["none"] / 3))
    np.testing.assert_allclose(edges["rank"], [0, 0, 0, 2 / 3, 1, 1 / 3])


def test_a_large_cohort_is_memory_mapped_with_the_same_values(series, monkeypatch):
    expected = Cohort.from_arrays(series).fc
    monkeypatch.setattr(matrices, "IN_MEMORY_BYTES", 0)
    mapped = Cohort.from_arrays(series, nprocs=2).fc
    assert isinstance(mapped.edges.base, np.memmap)
    np.testing.assert_array_equal(mapped.mean([1, 2]), expected.mean([1, 2]))


def test_features_are_aligned_by_person_and_region(series):
    names = list("abcdefghij")
    whole = Cohort.from_arrays(series, regions=names)
    part = Cohort.from_arrays(
        [x[:, :0:-1] for x in series[1:]], regions=names[:0:-1], ids=whole.ids[1:]
    )
    values = whole.aligned(Feature("edge", part.fc.edges), part).values
    assert np.isnan(values[0]).all() and np.isnan(values[:, :9]).all()
    np.testing.assert_allclose(values[1:, 9:], whole.fc.edges[1:, 9:], atol=1e-12)


def test_an_analysis_of_one_person_runs_on_everyone_and_gives_features(series, sc):
    def strength(participant, options):
        rows = zip(participant.regions, participant.sc.sum(axis=0), strict=True)
        table = Table(list(rows), {"region": "Region", "strength": "Summed SC"})
        return Result({"total": participant.sc.sum()}, {"regions": table})

    analysis = Analysis("strength", strength, level="participant", needs={"sc"})
    features = Cohort.from_arrays(series, sc).run(analysis).features
    np.testing.assert_allclose(features["strength"].values, np.sum(sc, axis=1))
    np.testing.assert_allclose(features["total"].values, np.sum(sc, axis=(1, 2)))


def test_regions_join_by_name_then_by_label_value():
    regions = Regions(["Precentral_L", "Precentral_R", "Vermis"], [2001, 2002, 9100])
    assert regions.hemispheres.tolist() == ["L", "R", ""]
    values = np.array([[1.0, 2.0]])
    for labels in (["vermis", "PRECENTRAL_L"], ["Mean_9100  ", "Mean_2001"]):
        np.testing.assert_array_equal(regions.align(values, labels), [[2, np.nan, 1]])
    with pytest.raises(DataError, match="Insula"):
        regions.align(values, ["Vermis", "Insula"])
    with pytest.raises(DataError, match="2 unnamed regions"):
        regions.align(values, None)


def test_the_notebook_display_keeps_names_as_text(series):
    cohort = Cohort.from_arrays(series, regions=[f"<b>{n}" for n in range(10)])
    assert "&lt;b&gt;0" in cohort._repr_html_()
    assert "0.123" in Result({"r": 0.12345})._repr_html_()


def test_data_frames_are_joined_by_name(series):
    frames = [pd.DataFrame(values, columns=list("abcdefghij")) for values in series[:2]]
    phenotypes = {"participant_id": ["y", "x"], "age": [2, 1]}
    shuffled = [frames[0], frames[1].iloc[:, ::-1]]
    cohort = Cohort.from_arrays(shuffled, ids=["x", "y"], phenotypes=phenotypes)
    np.testing.assert_allclose(cohort.fc[1], frames[1].corr(), atol=1e-12)
    assert cohort.phenotypes["age"].tolist() == [1, 2]


def test_an_analysis_runs_on_those_who_were_selected(series, sc):
    sc[0] = None
    cohort, count = Cohort.from_arrays(series, sc), Analysis("count", lambda c, o: Result())
    assert cohort.having("sc").run(count).summary["n_participants"] == 7
    with pytest.raises(UsageError, match="each person once"):
        cohort.take([1, 1])


def test_degrees_of_freedom_do_not_depend_on_the_order_of_regions(series):
    cohort = Cohort.from_arrays(
        [np.cumsum(series[0], 0), np.cumsum(series[0], 0)[:, [3, 1, 0, 9, 2, 8, 4, 7, 5, 6]]]
    )
    assert cohort[0].dof == pytest.approx(cohort[1].dof)


def test_selections_of_people_share_the_rows_of_a_measure(monkeypatch):
    cohort = Simulation(subjects=6, regions=12).cohort(nprocs=1)
    expected = np.array([to_edges(person.fc) for person in cohort])
    computed, matrix = [], Participant.matrix

    def counted(person, name):
        computed.append(person.id)
        return matrix(person, name)

    monkeypatch.setattr(Participant, "matrix", counted)
    for people in ([4, 1], [0, 1, 2, 3, 4, 5], [5, 2]):
        assert np.array_equal(cohort.take(people).fc.edges, expected[people])
    assert sorted(computed) == list(cohort.ids)


def test_a_column_of_a_table_of_edges_becomes_a_matrix():
    column = pd.Series([1.0, 2.0, 3.0], index=[7, 5, 6])
    assert to_matrix(column).tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
