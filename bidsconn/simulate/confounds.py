"""Head motion, and the table of confounds that fMRIPrep would measure in a run."""

from __future__ import annotations

from typing import Any

import numpy as np

from bidsconn.simulate.cohort import TR

HEAD_RADIUS_MM = 50
COMPONENTS = 6
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def wander(rng: np.random.Generator, volumes: int, count: int, memory: float) -> np.ndarray:
    """Autoregressive series of about unit variance, shape (volumes, count)."""
    values = rng.normal(size=(volumes, count))
    for volume in range(1, volumes):
        values[volume] = memory * values[volume - 1] + np.sqrt(1 - memory**2) * values[volume]
    return values


def simulate_motion(rng: np.random.Generator, volumes: int) -> np.ndarray:
    """Translations in mm and rotations in radians: a slow drift, and a jerk now and then."""
    jerks = rng.normal(0, 0.12, (volumes, 6)) * (rng.random((volumes, 1)) < 0.01)
    moves = rng.uniform(0.04, 0.12) * wander(rng, volumes, 6, 0.97) + jerks.cumsum(axis=0)
    return (moves - moves[0]) / np.repeat([1, HEAD_RADIUS_MM], 3)


def cosines(volumes: int) -> np.ndarray:
    """The drifts slower than 128 s, shape (volumes, count)."""
    orders = np.arange(1, int(2 * volumes * TR / 128) + 1)
    return np.sqrt(2 / volumes) * np.cos(
        np.pi * np.outer(np.arange(volumes) + 0.5, orders) / volumes
    )


def measure_confounds(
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
    drifts, sidecar = cosines(len(voxels) - 1), {}
    for prefix, mask, which in (
        ("c", "CSF", csf),
        ("w", "WM", white),
        ("a", "combined", csf | white),
    ):
        components, shares = _components(voxels[1:, which], drifts)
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


def _components(voxels: np.ndarray, drifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first principal components after high-pass filtering, and their shares of variance."""
    values = voxels[:, :: 1 + voxels.shape[1] // 50].astype(float)
    values -= values.mean(axis=0)
    values -= drifts @ (drifts.T @ values)
    components, sizes, _ = np.linalg.svd(values, full_matrices=False)
    return components[:, :COMPONENTS], sizes[:COMPONENTS] ** 2 / np.sum(sizes**2)
