"""People whose connectivity is implausible are left out, and legitimate look-alikes are not."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bidsconn import Cohort, Regions, Simulation, Skip
from bidsconn.base.errors import CHECKS
from bidsconn.model.sketches import Patterns
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.testing import SCENARIOS

PEOPLE, SIZE = 16, 48
SIMULATION = Simulation(subjects=PEOPLE, regions=SIZE, seed=3)
SHUFFLE = np.random.default_rng(0).permutation(SIZE)


@pytest.fixture(scope="module")
def originals():
    people = range(PEOPLE)
    return [SIMULATION.series(i) for i in people], [SIMULATION.sc(i) for i in people]


@pytest.fixture
def series(originals):
    return list(originals[0])


@pytest.fixture
def sc(originals):
    return list(originals[1])


def left_out(series=None, sc=None, **settings):
    return dict(Cohort.from_arrays(series, sc, nprocs=1, **settings).left_out)


def shuffled(matrix):
    return matrix[np.ix_(SHUFFLE, SHUFFLE)]


@pytest.mark.parametrize("change", [np.copy, lambda x: 3 * x, lambda x: x.round(1)])
def test_a_copy_is_left_out_and_the_first_stays(series, sc, change):
    series[9], sc[12] = change(series[2]), change(sc[4])
    assert left_out(series, sc) == {
        "sub-010": "their FC is a duplicate of sub-003's",
        "sub-013": "their SC is a duplicate of sub-005's",
    }
    assert not left_out(series, sc, accept=["duplicates"])


def test_a_cohort_that_is_there_twice_is_halved(series, sc):
    assert sorted(left_out(series[:6] * 2, sc[:6] * 2)) == [f"sub-{n:03d}" for n in range(7, 13)]
    assert list(left_out(series[:1] * 2)) == ["sub-002"]


def test_copies_are_found_among_thousands():
    edges = np.random.default_rng(0).standard_normal((3000, 300), np.float32)
    edges[2900], edges[17] = edges[5].round(1), 2 * edges[1234] + 1
    assert Patterns.of(range(3000), edges).copies() == {5: [2900], 17: [1234]}


def test_legitimate_look_alikes_pass(series, sc):
    assert not left_out(series, sc[:1] * PEOPLE)
    assert not left_out(series, sc[:2] * (PEOPLE // 2))
    assert not left_out(series, [1.0 * (own > 0) for own in sc], regions=SIMULATION.atlas)
    assert not left_out(series, [np.log1p(own) for own in sc])
    assert not left_out([own * 10.0**row for row, own in enumerate(series)], sc)
    for count in (1, 2, 3):
        assert not left_out(series[:count], sc[:count], regions=SIMULATION.atlas)


@pytest.mark.parametrize("name", SCENARIOS)
def test_simulated_cohorts_lose_no_one(name):
    assert not any(SCENARIOS[name].make(seed).left_out for seed in range(2))


@pytest.mark.parametrize("factor", [20, 1e-4, 0])
def test_a_person_on_another_scale_is_left_out(series, sc, factor):
    sc[5] = factor * sc[5]
    cohort = Cohort.from_arrays(series, sc, phenotypes={"row": range(PEOPLE)})
    assert list(cohort.left_out) == ["sub-006"]
    assert 5 not in cohort.phenotypes["row"].tolist()
    assert not left_out(series, sc, accept=["scale"])


def test_a_site_may_have_its_own_scale_if_it_is_adjusted_for(sc):
    sc[8:] = [1000 * own for own in sc[8:]]
    sites = {"site": np.repeat(["a", "b"], 8)}
    assert len(left_out(sc=sc)) == len(left_out(sc=sc, phenotypes=sites, site_column="none")) == 8
    assert not left_out(sc=sc, phenotypes=sites)
    sc[0] = 1000 * sc[0]
    assert list(left_out(sc=sc, phenotypes=sites)) == ["sub-001"]


def test_the_scale_of_series_matters_to_covariances(series):
    series[1] = 100 * series[1]
    assert list(left_out(series, fc_measure="covariance")) == ["sub-002"]


def test_logarithms_are_refused(series, sc):
    logs = [np.log(own / own.sum(), out=np.zeros_like(own), where=own > 0) for own in sc]
    cohort = Cohort.from_arrays(series, logs, nprocs=1)
    with pytest.raises(Skip, match=r"negative weights.*--accept negative-sc"):
        cohort.run("coupling")
    assert len(cohort.fc) == PEOPLE
    assert np.array_equal(Cohort.from_arrays(series, logs, accept=["negative-sc"])[0].sc, logs[0])
    assert "negative" in left_out(series, [logs[0], *sc[1:]])["sub-001"]


def test_fc_that_is_no_correlation_is_left_out(series):
    fc = [np.corrcoef(own.T) for own in series]
    statistics = np.arctanh(fc[0] - np.eye(SIZE)) * np.sqrt(1000)
    assert "beyond ±1" in left_out(fc=[statistics, *fc[1:]])["sub-001"]
    assert "z statistics" in left_out(fc=[np.tanh(statistics), *fc[1:]])["sub-001"]


@pytest.mark.parametrize("count", [1, 6])
def test_people_in_another_order_are_left_out(series, sc, count):
    expected = [f"sub-{row + 1:03d}" for row in range(count)]
    mixed = [*map(shuffled, sc[:count]), *sc[count:]]
    assert list(left_out(series, mixed)) == expected
    assert not left_out(series, mixed, accept=["region-order"])
    series[:count] = [own[:, SHUFFLE] for own in series[:count]]
    assert list(left_out(series)) == expected


def test_sc_in_another_order_than_the_centres_is_refused(series, sc):
    arrays = {"series": series, "sc": list(map(shuffled, sc)), "regions": SIMULATION.atlas}
    with pytest.raises(Skip, match="does not fall with distance"):
        Cohort.from_arrays(**arrays).matrices("sc")
    assert Cohort.from_arrays(**arrays, accept=["sc-distance"])[0].sc.any()


def test_fc_on_the_centres_of_another_atlas_is_refused():
    fine = Unrelated(0, PEOPLE, 64)
    series = fine.series()
    centres = np.random.default_rng(0).permutation(fine.atlas.coordinates)
    other = Regions(fine.atlas.names, coordinates=centres)
    assert Cohort.from_arrays(series, regions=fine.atlas)[0].fc.any()
    for arrays in ({"series": series}, {"fc": [np.corrcoef(own.T) for own in series]}):
        with pytest.raises(Skip, match=r"FC does not fall .* --accept fc-distance"):
            Cohort.from_arrays(**arrays, regions=other).run("gradients")
    assert Cohort.from_arrays(series, regions=other, accept=["fc-distance"])[0].fc.any()


@pytest.mark.parametrize("seed", range(4))
def test_regions_that_everyone_lacks_say_nothing_of_the_centres(seed, caplog):
    fine = Unrelated(seed, PEOPLE, 64)
    is_missing = np.random.default_rng(seed).permutation(64) < 34 + 3 * seed
    series = [np.where(is_missing, np.nan, own) for own in fine.series()]
    assert Cohort.from_arrays(series, regions=fine.atlas).run("graph")
    assert "does not fall" not in caplog.text


def test_fc_that_people_do_not_share_says_nothing_of_the_centres():
    noise = np.random.default_rng(0).standard_normal((PEOPLE, 100, 64))
    assert Cohort.from_arrays(list(noise), regions=Simulation(regions=64).atlas)[0].fc.any()


@pytest.mark.parametrize("coupling", [0, 1])
@pytest.mark.parametrize("regions", [36, 62, 100])
def test_fc_that_follows_networks_or_random_wiring_is_on_its_own_centres(regions, coupling):
    simulation = Simulation(PEOPLE, regions, volumes=1000, coupling=coupling, mni=True)
    assert simulation.cohort(nprocs=1)[0].fc.any()


@pytest.mark.parametrize("fill", [0, -9999])
def test_filled_volumes_are_censored(series, fill):
    filled = 100 + series[0]
    filled[[3, 50]] = fill
    person = Cohort.from_arrays([filled])[0]
    assert person.runs[0].censored == (3, 50)
    assert np.allclose(person.fc, np.corrcoef(np.delete(series[0], [3, 50], axis=0).T))


def test_a_row_of_zeros_in_fc_is_a_missing_region(series):
    fc = np.corrcoef(series[0].T)
    fc[2], fc[:, 2] = 0, 0
    assert "region3" not in Cohort.from_arrays(fc=[fc]).regions


def test_placeholders_are_no_centres():
    names, centres = SIMULATION.atlas.names, SIMULATION.atlas.coordinates.copy()
    assert Regions(names, coordinates=0 * centres).coordinates is None
    centres[4], centres[7] = 0, -999
    blank = np.isnan(Regions(names, coordinates=centres).coordinates).any(axis=1)
    assert np.flatnonzero(blank).tolist() == [4, 7]


def test_numbered_frames_are_joined_by_their_numbers(series):
    frame = pd.DataFrame(series[0], columns=range(1, SIZE + 1)).iloc[:, SHUFFLE]
    ages = pd.DataFrame({"age": [30, 20]}, index=[8, 7])
    cohort = Cohort.from_arrays(
        [frame, series[1]], regions=SIMULATION.atlas, ids=[7, 8], phenotypes=ages
    )
    assert np.allclose(cohort[0].fc, np.corrcoef(series[0].T))
    assert cohort.phenotypes["age"].tolist() == [20, 30]


def test_the_manual_lists_every_check():
    page = (Path(__file__).parents[2] / "docs" / "inputs" / "checks.md").read_text()
    table = page.partition("## What `--accept` lets through")[2]
    assert set(re.findall(r"^\| `(.+?)`", table, re.MULTILINE)) == set(CHECKS)


@pytest.mark.parametrize("code", [-9999, 999, 9999])
def test_codes_in_some_cells_are_gaps(series, code):
    filled = series[0].copy()
    filled[10:14, 2:6] = filled[20] = code
    run = Cohort.from_arrays([filled])[0].runs[0]
    expected = np.delete(np.delete(series[0], 20, axis=0), slice(2, 6), axis=1)
    assert run.censored == (20,)
    np.testing.assert_allclose(run.values, expected)


@pytest.mark.parametrize("level", [999, 9999])
def test_a_signal_near_a_code_is_data(series, level):
    signal = np.round(level + 5 * series[0] / series[0].std())
    assert (signal == level).any()
    np.testing.assert_array_equal(Cohort.from_arrays([signal])[0].runs[0].values, signal)
