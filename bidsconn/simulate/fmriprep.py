"""A simulated run and its confounds, as fMRIPrep leaves them: with the nuisance in the image."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from bidsconn.base.disk import write_json
from bidsconn.files import tsv
from bidsconn.simulate.anatomy import BRAIN, VENTRICLE, WHITE_MATTER, Brain, write_image
from bidsconn.simulate.coupled import TR

SPACE = "MNI152NLin2009cAsym"
# In scanner units, on a baseline of about 1,000.
SIGNAL, NOISE, PHYSIOLOGY, DRIFT, PER_MM = 10, 6, 8, 6, 40
HEAD_RADIUS_MM = 50
COMPONENTS = 6
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def write_run(stem: Path, brain: Brain, series: np.ndarray, rng: np.random.Generator) -> None:
    """Write the image of region `series`, its mask and its confounds, under names from `stem`."""
    inside = brain.depth < BRAIN
    depth, labels = brain.depth[inside], brain.labels[inside]
    csf, white = depth < VENTRICLE, (depth >= VENTRICLE) & (depth < WHITE_MATTER)
    motion = _head_motion(rng, len(series))
    voxels = rng.standard_normal((len(series), len(labels)), np.float32)
    voxels *= NOISE
    voxels += np.select([csf, white], [1300, 800], 1000).astype(np.float32)
    tissues = np.select([csf, white], [0, 1], labels + 1)
    voxels += _tissue_signals(series, motion, rng).take(tissues, axis=1)
    voxels[0] *= 1.1  # the magnetisation has yet to settle
    np.rint(voxels, out=voxels)
    image = np.zeros((*inside.shape, len(series)), np.int16, order="F")  # as NIfTI stores it
    image[inside] = voxels.T

    def path(ending: str) -> Path:
        return stem.with_name(f"{stem.name}_{ending}")

    write_image(path(f"space-{SPACE}_desc-preproc_bold.nii.gz"), image, brain.affine, TR)
    write_image(
        path(f"space-{SPACE}_desc-brain_mask.nii.gz"), inside.astype(np.uint8), brain.affine
    )
    sidecar = {"TaskName": "rest", "RepetitionTime": TR, "SkullStripped": False}
    write_json(path(f"space-{SPACE}_desc-preproc_bold.json"), sidecar)
    columns, described = _measure_confounds(voxels, csf, white, motion)
    table = np.column_stack(list(columns.values()))
    tsv.write_series(path("desc-confounds_timeseries.tsv"), list(columns), table)
    write_json(path("desc-confounds_timeseries.json"), described)


def _tissue_signals(series: np.ndarray, motion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The signals of CSF, white matter, then each region, which mixes in all the nuisance."""
    volumes, regions = series.shape
    physiology = PHYSIOLOGY * _autoregressive(rng, volumes, 2, 0.5)
    drifts = _cosine_drifts(volumes)[:, :2]
    signals = SIGNAL * series / series.std()
    signals += physiology @ rng.uniform(0.3, 1, (2, regions))
    signals += motion[:, :3] @ rng.normal(0, PER_MM, (3, regions))
    signals += np.sqrt(volumes) * drifts @ rng.normal(0, DRIFT, (drifts.shape[1], regions))
    return np.column_stack([physiology, signals]).astype(np.float32)


def _autoregressive(
    rng: np.random.Generator, volumes: int, count: int, memory: float
) -> np.ndarray:
    """AR(1) series of about unit variance, shape (volumes, count)."""
    values = rng.normal(size=(volumes, count))
    for volume in range(1, volumes):
        values[volume] = memory * values[volume - 1] + np.sqrt(1 - memory**2) * values[volume]
    return values


def _head_motion(rng: np.random.Generator, volumes: int) -> np.ndarray:
    """Translations in mm and rotations in radians: a slow drift, and a jerk now and then."""
    jerks = rng.normal(0, 0.12, (volumes, 6)) * (rng.random((volumes, 1)) < 0.01)
    moves = rng.uniform(0.04, 0.12) * _autoregressive(rng, volumes, 6, 0.97) + jerks.cumsum(axis=0)
    return (moves - moves[0]) / np.repeat([1, HEAD_RADIUS_MM], 3)


def _cosine_drifts(volumes: int) -> np.ndarray:
    """The discrete cosine basis of drifts slower than 128 s, shape (volumes, count)."""
    orders = np.arange(1, int(2 * volumes * TR / 128) + 1)
    return np.sqrt(2 / volumes) * np.cos(
        np.pi * np.outer(np.arange(volumes) + 0.5, orders) / volumes
    )


def _measure_confounds(
    voxels: np.ndarray, csf: np.ndarray, white: np.ndarray, motion: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The table's columns and its sidecar, from a run's (volumes, voxels) within the brain.

    The first volume is not in a steady state.
    """
    base = {"global_signal": voxels, "csf": voxels[:, csf], "white_matter": voxels[:, white]}
    signals = {name: values.mean(axis=1) for name, values in base.items()}
    columns: dict[str, np.ndarray] = {}
    for name, values in (signals | dict(zip(_MOTION, motion.T, strict=True))).items():
        change = np.diff(values, prepend=np.nan)
        columns |= {name: values, f"{name}_derivative1": change, f"{name}_power2": values**2}
        columns[f"{name}_derivative1_power2"] = change**2
    steps = np.diff(motion, axis=0, prepend=np.nan) * np.repeat([1, HEAD_RADIUS_MM], 3)
    dvars = np.r_[np.nan, np.sqrt(np.mean(np.diff(voxels, axis=0).astype(float) ** 2, axis=1))]
    columns |= {"dvars": dvars, "std_dvars": dvars / np.nanmedian(dvars)}
    columns["framewise_displacement"] = np.abs(steps).sum(axis=1)
    columns["rmsd"] = np.linalg.norm(steps, axis=1)
    drifts = _cosine_drifts(len(voxels) - 1)
    sidecar = {}
    for prefix, mask, which in (
        ("c", "CSF", csf),
        ("w", "WM", white),
        ("a", "combined", csf | white),
    ):
        components, shares = _compcor(voxels[1:, which], drifts)
        for number, share in enumerate(shares):
            name = f"{prefix}_comp_cor_{number:02d}"
            columns[name] = np.r_[0, components[:, number]]
            sidecar[name] = {
                "Method": "aCompCor",
                "Mask": mask,
                "Retained": True,
                "VarianceExplained": share,
                "CumulativeVarianceExplained": shares[: number + 1].sum(),
            }
    columns |= {f"cosine{n:02d}": np.r_[0, drift] for n, drift in enumerate(drifts.T)}
    columns["non_steady_state_outlier00"] = (np.arange(len(voxels)) == 0).astype(int)
    return columns, sidecar


def _compcor(voxels: np.ndarray, drifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first principal components after high-pass filtering, and their shares of variance."""
    values = voxels[:, :: 1 + voxels.shape[1] // 50].astype(float)
    values -= values.mean(axis=0)
    values -= drifts @ (drifts.T @ values)
    components, sizes, _ = np.linalg.svd(values, full_matrices=False)
    return components[:, :COMPONENTS], sizes[:COMPONENTS] ** 2 / np.sum(sizes**2)
