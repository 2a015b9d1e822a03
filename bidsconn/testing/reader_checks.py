"""The checks of a reader. What it reads of its own format is for its own tests."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from bidsconn.model.inputs import Dataset, Request
from bidsconn.plugin.records import Reader, resolve


def checks(reader: Reader) -> dict[str, Callable[[], object]]:
    """The checks by title. Each raises if it fails."""

    def on_foreign_dataset(test: Callable[[Dataset], bool], fault: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "sub-01" / "anat").mkdir(parents=True)
            dataset = Dataset("other", Path(folder), {"GeneratedBy": [{"Name": "something else"}]})
            assert test(dataset), fault

    def declines(dataset: Dataset) -> bool:
        return not resolve(reader.recognises)(dataset)

    def lists_nothing(dataset: Dataset) -> bool:
        return not list(resolve(reader.inputs)(dataset, Request("02")))

    return {
        "it declines another pipeline's dataset": lambda: on_foreign_dataset(
            declines, "it recognised a dataset that holds nothing"
        ),
        "an absent participant has no inputs": lambda: on_foreign_dataset(
            lists_nothing, "it listed inputs for someone who has none"
        ),
    }
