"""The built-in readers. They register through the same hook as any other."""

from collections.abc import Iterator

from bidsconn.plugin.hooks import hookimpl
from bidsconn.plugin.records import Reader

# Name, whether its datasets can hold atlases, priority, and description. Ready-made series rank
# above images, so that a study with both fMRIPrep and XCP-D output is not denoised again.
_READERS = (
    ("tables", True, 3, "Datasets written by bidsconn import"),
    ("xcpd", True, 2, "XCP-D time series, from version 0.4"),
    ("giga", False, 1, "giga_connectome time series"),
    ("fmriprep", False, 0, "fMRIPrep images, NIfTI and CIFTI"),
    ("qsirecon", True, 0, "QSIRecon connectomes and streamlines"),
)


@hookimpl
def bidsconn_readers() -> Iterator[Reader]:
    for name, holds_atlases, priority, description in _READERS:
        module = f"{__name__}.{name}"
        yield Reader(
            name,
            f"{module}:recognises",
            f"{module}:inputs",
            atlases=f"{module}:atlases" if holds_atlases else None,
            priority=priority,
            description=description,
        )
