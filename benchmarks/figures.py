"""A regional map on four views of the cortex, beside nilearn."""

import io
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from nilearn.datasets import load_fsaverage, load_fsaverage_data
from nilearn.plotting import plot_surf

import bidsconn
from benchmarks.timing import Row, timed
from bidsconn import plotting
from bidsconn.atlases.shapes import shapes_of
from bidsconn.store.figures import to_svg

ATLAS = "atlases/Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"


def ours(regions, values):
    """As a report draws it, with outlines and a colour bar."""

    def draw():
        return plotting.regional_figure(regions, {"t": values}, significant=np.abs(values) > 2)

    return to_svg(bidsconn.Figure("map", "", draw))


def nilearns(meshes, depth, vertices):
    """The same views, as a PNG, which is its quickest format. It gets the vertices' values."""
    figure = Figure(figsize=(7.2, 1.6))
    panels = iter(figure.subplots(1, 4, subplot_kw={"projection": "3d"}))
    for side, own in zip(("left", "right"), vertices, strict=True):
        for view in ("lateral", "medial"):
            shown = {"hemi": side, "view": view, "bg_map": depth.data.parts[side]}
            plot_surf(meshes.parts[side], own, axes=next(panels), colorbar=False, **shown)
    figure.savefig(io.BytesIO(), format="png", dpi=300)


def rows():
    meshes = load_fsaverage()["inflated"]
    depth = load_fsaverage_data(data_type="sulcal")
    regions = plotting.atlas_regions(Path(os.environ["BIDSCONN_TEST_DATA"], ATLAS))
    values = np.random.default_rng(0).normal(size=len(regions))
    _, first = timed(lambda: ours(regions, values))
    _, further = timed(lambda: ours(regions, -values), 5)
    vertices = np.append(values, np.nan)[shapes_of(regions.source).cortex]
    _, peer = timed(lambda: nilearns(meshes, depth, vertices), 3)
    note = (
        "Four views, saved. nilearn is given the projected values. An atlas's first map, "
        f"which projects its image, is {peer / first:.1f}x"
    )
    yield Row("A regional map on the cortex, Schaefer 400", further, "nilearn", peer, note=note)
