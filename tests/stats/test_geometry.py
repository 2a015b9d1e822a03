import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline

from bidsconn import Regions, Simulation, edge_indices, to_edges
from bidsconn.stats.geometry import DistanceTrend, Geometry, why_untestable, without_levels

ATLAS = Simulation(regions=40).atlas
GEOMETRY = Geometry.of(ATLAS)
NOISE = np.random.default_rng(0).normal(size=780)


def test_trend_is_the_least_squares_linear_spline():
    rng = np.random.default_rng(3)
    distances = np.sort(rng.uniform(5, 150, 513))
    values = np.exp(-distances / 30) + rng.normal(0, 0.1, 513)
    knots = distances[(np.linspace(0, 1, 8) ** 2 * 512).astype(int)]
    spline = make_lsq_spline(distances, values, np.r_[knots[0], knots, knots[-1]], k=1)
    np.testing.assert_allclose(DistanceTrend(distances)(values), spline(distances), atol=1e-10)


def test_trend_over_one_distance_is_the_mean():
    np.testing.assert_allclose(DistanceTrend(np.ones(4))(np.arange(4.0)), 1.5)


def test_levels_are_removed_by_least_squares():
    first, second = edge_indices(40)
    ends = np.eye(40)[first] + np.eye(40)[second]
    expected = NOISE - ends @ np.linalg.lstsq(ends, NOISE)[0]
    np.testing.assert_allclose(without_levels(NOISE), expected, atol=1e-10)


@pytest.mark.parametrize("hubs", [False, True])
def test_residuals_owe_nothing_to_distance_hemisphere_or_a_control(hubs):
    sides, control = ATLAS.hemispheres, NOISE[::-1] ** 2
    known = GEOMETRY.distances + 5 * to_edges(sides[:, None] == sides) + control
    found = GEOMETRY.residuals(NOISE + known, [control, 0 * control], hubs=hubs)
    np.testing.assert_allclose(found, GEOMETRY.residuals(NOISE, [control], hubs=hubs), atol=1e-6)
    assert np.corrcoef(found, NOISE)[0, 1] > 0.9


def test_units_and_axes_of_the_coordinates_change_nothing():
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    moved = Geometry.of(Regions(ATLAS.names, coordinates=ATLAS.coordinates @ turn / 1000 + 5))
    left = GEOMETRY.residuals(NOISE)
    np.testing.assert_allclose(moved.residuals(NOISE), left, atol=1e-6)
    np.testing.assert_allclose(moved.spread(left), GEOMETRY.spread(left), atol=1e-6)


def test_unlabelled_hemispheres_are_found_from_the_centres():
    unlabelled = Geometry.of(Regions(Regions.numbered(40).names, coordinates=ATLAS.coordinates))
    np.testing.assert_allclose(unlabelled.residuals(NOISE), GEOMETRY.residuals(NOISE), atol=1e-6)


def test_a_shuffle_keeps_the_values_of_each_length():
    values = np.exp(-GEOMETRY.distances / 30) + NOISE / 10
    shuffled = GEOMETRY.shuffled(values, np.random.default_rng(0))
    bins = np.argsort(GEOMETRY.distances, kind="stable").reshape(-1, 20)
    np.testing.assert_array_equal(np.sort(shuffled[bins]), np.sort(values[bins]))
    assert (shuffled != values).mean() > 0.9
    np.testing.assert_array_equal(GEOMETRY.by_length(values, values), values)


@pytest.mark.parametrize(
    ("regions", "words"),
    [
        (Regions(ATLAS.names), "coordinates"),
        (Regions(ATLAS.names, coordinates=np.zeros((40, 3))), "coordinates"),
        (Regions(ATLAS.names, coordinates=np.r_[ATLAS.coordinates[1:], [[np.nan] * 3]]), "coord"),
        (ATLAS.take(range(7)), "8 regions"),
    ],
)
def test_without_a_geometry_there_is_a_reason(regions, words):
    assert Geometry.of(regions) is None and words in why_untestable(regions)
