"""Aligned gradients, and a map's spatial null, against BrainSpace."""

import numpy as np
from brainspace.gradient import GradientMaps
from brainspace.null_models import MoranRandomization

from benchmarks.cohorts import schaefer_regions
from benchmarks.map_nulls import fields
from benchmarks.timing import Row, show, timed
from bidsconn import Regions
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats import compare_maps, unit_centred
from bidsconn_plugins.gradients.embedding import aligned_gradients

REGIONS, PEOPLE, DRAWS = 400, 10, 1000
# BrainSpace rounds down, so that 0.9 would keep 39 of 400.
SPARSITY = 0.9 - 1e-9


def brainspace_gradients(matrices):
    options = {"kernel": "normalized_angle", "random_state": 0}
    template = GradientMaps(**options).fit(np.mean(matrices, axis=0), sparsity=SPARSITY).gradients_
    aligned = GradientMaps(**options, alignment="procrustes")
    return np.array(aligned.fit(matrices, sparsity=SPARSITY, n_iter=1, reference=template).aligned_)


def gradients_row(regions):
    people = Unrelated(0, PEOPLE, regions, 210).series()
    matrices = [np.corrcoef(series.T) - np.eye(len(regions)) for series in people]
    ours, seconds = timed(lambda: aligned_gradients(matrices, regions).people, 5)
    theirs, peer_seconds = timed(lambda: brainspace_gradients(matrices), 3)
    ours, theirs = (unit_centred(own[:, :, :3].transpose(0, 2, 1)) for own in (ours, theirs))
    least = np.abs(np.vecdot(ours, theirs)).min()
    note = f"the same embedding and alignment; the first three correlate {least:.3f} or more"
    work = f"Aligned gradients, {PEOPLE} people, {len(regions):,} regions"
    return Row(work, seconds, "BrainSpace", peer_seconds, note=note)


def null_row(regions):
    """Each starts from the centres, and ends with the null distribution of r."""
    rng = np.random.default_rng(0)
    x, y = fields(regions.coordinates, 25, "exponential", rng, 2)

    def anew():
        """Moved a little, so that nothing is cached."""
        moved = regions.coordinates + rng.normal(0, 1e-6, 3)
        return Regions(regions.names, coordinates=moved)

    def moran():
        weights = 1 / (anew().distances + np.diag(np.full(len(x), np.inf)))
        null = MoranRandomization(n_rep=DRAWS, random_state=0).fit(weights)
        return unit_centred(null.randomize(x)) @ unit_centred(y)

    ours, seconds = timed(lambda: compare_maps(x, y, anew(), DRAWS).draws, 7)
    work = f"{DRAWS:,} draws of a map's null, {len(regions):,} regions"
    theirs, peer_seconds = timed(moran, 3)
    note = (
        "we do less: we draw r from a null of our own, and make no surrogate maps. "
        f"Its SD is {ours.std():.2f}, the peer's {theirs.std():.2f}"
    )
    return Row(work, seconds, "BrainSpace's Moran", peer_seconds, note=note)


def rows():
    regions = schaefer_regions(REGIONS)
    yield gradients_row(regions)
    yield null_row(regions)


if __name__ == "__main__":
    show(rows())
