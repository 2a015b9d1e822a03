"""Connectomes from a million streamlines, beside MRtrix's tck2connectome.

The streamlines are the ICBM152 sample of DSI Studio (Yeh), at 2 mm steps, repeated with small
shifts; the labels are its 62 cortical regions at 1 mm.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cohorts import data_folder
from benchmarks.timing import Row, show, timed_bidsconn, timed_command
from bidsconn.files.tsv import read_numbers
from bidsconn.structural.streamlines import read_blocks

MILLION = 1_000_000
FLAGS = {"end": ["-assignment_end_voxels"], "radial:4": []}


def write_tractogram(path, sample, count, every):
    """Repeat the sample's streamlines, with every n-th point, until there are `count`."""
    lines = [
        block.points[start:stop][np.r_[0 : stop - start - 1 : every, -1]]
        for block in read_blocks(sample)
        for start, stop in zip(block.starts, block.stops, strict=True)
    ][:10_000]
    gap = np.full((1, 3), np.nan, np.float32)
    rows = np.concatenate([part for line in lines for part in (line, gap)])
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = f"mrtrix tracks\ndatatype: Float32LE\ncount: {count}\nfile: . 100\nEND\n"
        file.write(header.encode().ljust(100, b"\0"))
        for _ in range(count // len(lines)):
            file.write(rows + rng.uniform(-1, 1, 3).astype(np.float32))
        file.write(np.full(3, np.inf, np.float32))


class Case:
    """One tractogram, and each tool's way to its matrices."""

    def __init__(self, folder, labels):
        self.folder, self.tractogram = folder, folder / "sub-01.tck"
        self.labels = Path(shutil.copy(labels, folder / "sub-01_labels.nii.gz"))

    def mrtrix(self, assignment):
        output = self.folder / "peer.csv"
        common = ["-quiet", "-force", "-nthreads", 0, "-symmetric", *FLAGS[assignment]]
        seconds, _ = timed_command("tck2connectome", self.tractogram, self.labels, output, *common)
        return np.loadtxt(output, delimiter=","), seconds

    def command(self, assignment):
        """The counts, and the least time of two runs, as the first may compile."""
        output = self.folder / "out"
        inputs = ["--tractogram", self.folder / "sub-{subject}.tck", "--assignment", assignment]
        inputs += ["--labels", self.folder / "sub-{subject}_labels.nii.gz"]
        seconds = []
        for _ in range(2):
            shutil.rmtree(output, ignore_errors=True)
            seconds.append(timed_bidsconn("import", output, "--atlas", "DKT", *inputs)[0])
        (path,) = output.glob("sub-01/dwi/*stat-count_relmat.tsv")
        return read_numbers(path, square=True)[1], min(seconds)


def rows():
    data = data_folder() / "tractograms" / "icbm152"
    if not shutil.which("tck2connectome"):
        sys.exit("This benchmark needs MRtrix3.")
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder), data / "FreeSurferDKT_Cortical.nii.gz")
        write_tractogram(case.tractogram, data / "tracks.tck.gz", MILLION, every=4)
        seconds = {}
        for assignment in FLAGS:
            (ours, took), (theirs, peer) = case.command(assignment), case.mrtrix(assignment)
            assert np.array_equal(ours, theirs)
            seconds[assignment] = took, peer
    took, peer = seconds["end"]
    note = (
        f"whole commands; equal counts, and we add lengths. By end voxels alone, {peer / took:.1f}x"
    )
    took, peer = seconds["radial:4"]
    yield Row("Connectome of 1M streamlines, 4 mm search", took, "MRtrix3", peer, note=note)


if __name__ == "__main__":
    show(rows())
