"""Small tractograms and label images, written by nibabel and not by bidsconn."""

import gzip
import json
import zipfile

import nibabel as nb
import numpy as np

GRID = nb.affines.from_matvec(np.diag([2.0, 2.0, 2.0]), [-10, -12, -8])
SHAPE = (10, 12, 8)


def save_image(path, values, affine=GRID):
    path.parent.mkdir(parents=True, exist_ok=True)
    nb.save(nb.Nifti1Image(values, affine), path)
    return path


def random_labels(values=(1, 2, 3, 4, 5), share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.choice(values, SHAPE) * (rng.random(SHAPE) < share)).astype(np.int16)


def random_streamlines(count=300, affine=GRID, margin=0.0, seed=0):
    rng = np.random.default_rng(seed)
    high = np.array(SHAPE) - 1 + margin
    lines = [rng.uniform(-margin, high, (rng.integers(2, 9), 3)) for _ in range(count)]
    return [nb.affines.apply_affine(affine, line).astype(np.float32) for line in lines]


def save_streamlines(path, lines, header=None, **data):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gz":
        plain = save_streamlines(path.with_suffix(""), lines, header, **data)
        path.write_bytes(gzip.compress(plain.read_bytes(), 1))
        plain.unlink()
    elif path.suffix == ".trx":
        save_trx(path, lines)
    else:
        tractogram = nb.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4), **data)
        nb.streamlines.save(tractogram, str(path), header=header)
    return path


def save_trx(path, lines, *, closed=True, dtype="float32"):
    offsets = np.cumsum([0, *map(len, lines)], dtype="<u8")
    header = {"NB_STREAMLINES": len(lines), "NB_VERTICES": int(offsets[-1])}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("offsets.uint64", (offsets if closed else offsets[:-1]).tobytes())
        archive.writestr(f"positions.3.{dtype}", np.concatenate(lines).astype(dtype).tobytes())
    return path


def nearest_label(point, labels, affine, radius):
    """By brute force: the label of the point's voxel, or of the nearest centre within a radius."""
    if radius is None:
        voxel = np.rint(nb.affines.apply_affine(np.linalg.inv(affine), point)).astype(int)
        return labels[tuple(voxel)] if ((voxel >= 0) & (voxel < labels.shape)).all() else 0
    voxels = np.argwhere(labels)
    distances = np.linalg.norm(nb.affines.apply_affine(affine, voxels) - point, axis=1)
    return labels[tuple(voxels[distances.argmin()])] if distances.min() < radius else 0


def edge_sums(lines, values, labels, affine=GRID, radius=None):
    """Each edge's sum of per-streamline values; label k is row k - 1."""
    sums = np.zeros((labels.max() + 1,) * 2)
    for line, value in zip(lines, np.broadcast_to(values, len(lines)), strict=True):
        a, b = (nearest_label(end, labels, affine, radius) for end in line[[0, -1]])
        sums[a, b] += value
        sums[b, a] = sums[a, b]
    return sums[1:, 1:]
