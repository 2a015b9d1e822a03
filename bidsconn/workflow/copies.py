"""Tells a moved or copied dataset from another one, and new input files from those already met."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bidsconn.model.inputs import Dataset
from bidsconn.readers.layout import BidsFile, participant_files, sample_files

DATATYPES = ("func", "dwi")


def relinked(links: Mapping[str, Path], given: Iterable[Dataset]) -> dict[str, Path]:
    """The output's links, with each given dataset in place of a linked one whose files it has.

    It then goes by that one's name, so that results are checked against the files that were given.
    """
    roots = {dataset.root.resolve(): dataset for dataset in given}
    links = dict(links)
    for root, dataset in roots.items():
        if root not in links.values():
            absent = [name for name, path in links.items() if path not in roots]
            alike = (name for name in absent if name.rstrip("+") == dataset.name)
            if name := next((name for name in alike if _share_files(root, links[name])), None):
                links[name] = root
    return links


def _share_files(root: Path, other: Path) -> bool:
    files = (file.path for datatype in DATATYPES for file in sample_files(root, datatype))
    return any(os.path.lexists(other / path.relative_to(root)) for path in files)


def place(path: Path, output: Path) -> str:
    """The way from the output folder to a path, which holds when both are moved together."""
    return os.path.relpath(path.resolve(), output.resolve())


def input_files(dataset: Dataset, label: str) -> list[tuple[str, BidsFile]]:
    """A participant's files in a dataset, each with its datatype."""
    return [
        (datatype, file)
        for datatype in DATATYPES
        for file in participant_files(dataset.root, label, datatype)
    ]
