import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline

from bidsconn import Regions, Simulation, to_edges
from bidsconn.stats.spatial import DistanceTrend, relabellings

ATLAS = Simulation(regions=120).atlas


def draw(regions, count=50):
    return relabellings(regions, count, np.random.default_rng(0))


@pytest.mark.parametrize(
    "regions",
    [
        ATLAS,
        Regions(ATLAS.names),
        Regions.numbered(9),
        Regions(list("abcdefgh"), coordinates=np.zeros((8, 3))),
        Regions(list("abcdefgh"), coordinates=np.outer(np.arange(8), [1, 2, 0])),
        Regions([*ATLAS.names, "stem"], coordinates=np.r_[ATLAS.coordinates, [[0, 0, 0]]]),
        Regions([*ATLAS.names, "L_x"], coordinates=np.r_[ATLAS.coordinates, [[np.nan] * 3]]),
    ],
)
def test_relabellings_are_varied_permutations_within_hemispheres(regions):
    labels = draw(regions)
    assert (np.sort(labels) == np.arange(len(regions))).all()
    assert len(np.unique(labels, axis=0)) > 45
    if regions.hemispheres is not None:
        assert (regions.hemispheres[labels] == regions.hemispheres).all()


def test_neighbours_and_mirror_images_are_kept_in_any_space():
    turned = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    regions = Regions(ATLAS.names, coordinates=ATLAS.coordinates @ turned / 1000 + 5)
    labels, left = draw(regions), regions.distances[:60, :60]
    kept = [np.corrcoef(to_edges(left), to_edges(left[np.ix_(r, r)]))[0, 1] for r in labels[:, :60]]
    assert np.mean(kept) > 0.4
    np.testing.assert_array_equal(labels[:, 60:], labels[:, :60] + 60)
    assert left[np.arange(60), labels[:, :60]].mean() > 0.9 * left.mean()


def test_deep_regions_stay_deep():
    points = np.random.default_rng(2).normal(size=(200, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[:40] *= 0.2
    labels = draw(Regions(Regions.numbered(200).names, coordinates=points))
    assert (labels[:, :40] < 40).mean() > 0.6


def test_trend_is_the_least_squares_linear_spline():
    rng = np.random.default_rng(3)
    distances = np.sort(rng.uniform(5, 150, 513))
    values = np.exp(-distances / 30) + rng.normal(0, 0.1, 513)
    knots = distances[(np.linspace(0, 1, 8) ** 2 * 512).astype(int)]
    spline = make_lsq_spline(distances, values, np.r_[knots[0], knots, knots[-1]], k=1)
    np.testing.assert_allclose(DistanceTrend(distances)(values), spline(distances), atol=1e-10)


def test_trend_over_one_distance_is_the_mean():
    np.testing.assert_allclose(DistanceTrend(np.ones(4))(np.arange(4.0)), 1.5)
