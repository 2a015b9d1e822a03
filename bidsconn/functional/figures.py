"""The figures of one run, for the participant's report. matplotlib is imported only to draw."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.orientations import apply_orientation, io_orientation

from bidsconn.atlases.images import Image
from bidsconn.atlases.labels import strongest
from bidsconn.atlases.resampling import Weights
from bidsconn.functional.denoising import Denoiser
from bidsconn.functional.extraction import Extracted
from bidsconn.model.regions import Atlas, Regions
from bidsconn.model.result import Figure
from bidsconn.stats.descriptive import zscore

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Drawing

# The axis that is cut, and where, as a quantile of the atlas's voxels.
_CUTS = (("Sagittal", 0, 0.3), ("Coronal", 1, 0.5), ("Axial", 2, 0.35), ("Axial", 2, 0.7))


def overlay_figure(atlas: Atlas, image: Image, mean: np.ndarray, weights: Weights) -> Figure:
    """The atlas over the mean image."""
    caption = (
        f"The atlas {atlas.name} over the mean BOLD image. Its outlines should follow the brain."
    )
    return Figure("atlas", caption, partial(overlay, image, mean, weights))


def run_figures(
    atlas: Atlas, extracted: Extracted, denoiser: Denoiser, denoised: np.ndarray
) -> tuple[Figure, ...]:
    """The regions' coverage, and the carpet plot."""
    covered = (
        "Coverage: the fraction of each region that has signal. The lowest is "
        f"{np.nan_to_num(extracted.coverage).min():.0%}, and a region under "
        f"{denoiser.strategy.min_coverage:.0%} counts as missing."
    )
    return (
        Figure("coverage", covered, partial(coverage, atlas.regions, extracted.coverage)),
        Figure(
            "carpet",
            _carpet_caption(denoiser),
            partial(carpet, denoiser, extracted.values, denoised),
        ),
    )


def _carpet_caption(denoiser: Denoiser) -> str:
    parts = []
    if denoiser.fd is not None:
        mean = "" if denoiser.mean_fd is None else f", whose mean is {denoiser.mean_fd:.2f} mm"
        parts.append(f"Framewise displacement (FD){mean}.")
    if denoiser.strategy.extracts_only:
        parts.append("Carpet plot of the regions' z-scored time series.")
    else:
        parts.append("Carpet plot of the regions' z-scored time series, before denoising.")
        parts.append(f"The same after denoising, which leaves {denoiser.dof} degrees of freedom.")
    if len(parts) > 1:
        parts = [f"({letter}) {part}" for letter, part in zip("abc", parts, strict=False)]
    if dropped := int((~denoiser.kept).sum()):
        parts.append(f"Shaded volumes were dropped: {dropped} of {len(denoiser.kept)}.")
    return " ".join(parts)


def overlay(image: Image, mean: np.ndarray, weights: Weights) -> Drawing:
    """The outlines of the regions, as they were resampled, on slices of the mean image."""
    from matplotlib.collections import LineCollection

    from bidsconn.plotting import COLORS, subplots

    turn = io_orientation(image.affine)
    rows = apply_orientation(strongest(weights.matrix).reshape(image.shape, order="F"), turn)
    anatomy = apply_orientation(np.nan_to_num(mean, posinf=0).reshape(image.shape, order="F"), turn)
    sizes = voxel_sizes(image.affine)[np.argsort(turn[:, 0])]
    labelled = np.nonzero(rows >= 0)
    top = np.quantile(anatomy[rows >= 0], 0.99)
    scale = {"cmap": "gray", "vmin": min(0, top), "vmax": 1.15 * abs(top), "origin": "lower"}
    figure, panels = subplots(1, len(_CUTS), (2.3, 2.6))
    for panel, (title, axis, quantile) in zip(panels, _CUTS, strict=True):
        cut = int(np.quantile(labelled[axis], quantile))
        across, up = np.delete(sizes, axis)
        panel.imshow(anatomy.take(cut, axis).T, aspect=up / across, interpolation="none", **scale)
        borders = _borders(rows.take(cut, axis))
        lines = LineCollection(borders, colors=COLORS[1], linewidths=0.5, rasterized=True)
        panel.add_collection(lines, autolim=False)
        panel.text(0.03, 0.03, "L" if axis else "P", color="white", transform=panel.transAxes)
        panel.set_title(title)
        panel.set_axis_off()
    return figure


def coverage(regions: Regions, shares: np.ndarray) -> Drawing:
    """The share of each region that has signal."""
    from bidsconn.plotting import regional_figure

    return regional_figure(regions, {"Coverage": shares}, vmin=0, vmax=1)


def carpet(denoiser: Denoiser, before: np.ndarray, after: np.ndarray) -> Drawing:
    """Motion above the regions' series, as extracted and as denoised, on one time axis."""
    from matplotlib import colormaps
    from matplotlib.colors import Normalize

    from bidsconn.plotting.panels import placed

    present = np.isfinite(after).all(axis=0)
    if denoiser.strategy.extracts_only:
        carpets = {"Regions": before[:, present]}
    else:
        with_gaps = np.full((len(before), present.sum()), np.nan)
        with_gaps[denoiser.kept] = after[:, present]
        carpets = {"Regions, before": before[:, present], "Regions, after": with_gaps}
    n_panels = len(carpets) if denoiser.fd is None else len(carpets) + 1
    boxes = [(0.45, 0.4 + 1.25 * row, 6.6, 0.95) for row in reversed(range(n_panels))]
    figure, panels = placed(0.4 + 1.25 * n_panels, boxes)
    if denoiser.fd is not None:
        _motion(panels[0], denoiser, denoiser.fd)
    grays = colormaps["gray"].resampled(128), Normalize(-2.5, 2.5)
    for panel, (label, values) in zip(panels[-len(carpets) :], carpets.items(), strict=True):
        scores = zscore(values, denoiser.kept, tolerance=0, undefined="nan")
        panel.set_facecolor("#f3cfb4")
        shown = scores[_evenly(len(scores), 2000)][:, _evenly(scores.shape[1], 330)]
        extent = (-0.5, len(scores) - 0.5, 1, 0)
        panel.imshow(shown.T, *grays, aspect="auto", interpolation="none", extent=extent)
        panel.set(ylabel=label, yticks=[])
    for panel in panels:
        panel.set_xlim(-0.5, len(before) - 0.5)
        panel.tick_params(labelbottom=panel is panels[-1])
    panels[-1].set_xlabel("Volume")
    return figure


def _evenly(size: int, most: int) -> np.ndarray:
    """Every position, or as many as a panel has pixels for at 300 dpi."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def _motion(panel: Axes, denoiser: Denoiser, fd: np.ndarray) -> None:
    from bidsconn.plotting import COLORS

    panel.plot(fd, linewidth=1)
    dropped = [(volume - 0.5, 1) for volume in np.flatnonzero(~denoiser.kept)]
    panel.broken_barh(dropped, (0, 1), transform=panel.get_xaxis_transform(), facecolor="#f3cfb4")
    if threshold := denoiser.strategy.fd_threshold:
        panel.axhline(threshold, color=COLORS[1], linewidth=0.8, linestyle="--")
    panel.set(ylabel="FD (mm)", ylim=(0, max(0.6, 1.05 * np.nan_to_num(fd, posinf=0).max())))


def _borders(labels: np.ndarray) -> list[np.ndarray]:
    """The edges between pixels of different labels, as line segments."""
    across, up = (np.argwhere(np.diff(labels, axis=axis))[:, None] for axis in (0, 1))
    ends = np.array([[0.5, -0.5], [0.5, 0.5]])
    return [*(across + ends), *(up + ends[:, ::-1])]
