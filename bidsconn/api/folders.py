"""Opens an output folder from Python."""

from __future__ import annotations

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bidsconn.configure import build_settings
from bidsconn.derivatives.dataset import check_format
from bidsconn.errors import MissingInputError, UsageError, some
from bidsconn.model.cohort import Cohort
from bidsconn.workflow.discovery import find_datasets
from bidsconn.workflow.inventory import take_inventory
from bidsconn.workflow.studies import load_studies

if TYPE_CHECKING:
    from bids import BIDSLayout

log = logging.getLogger("bidsconn")

_SPELLINGS = {"session": "session_label", "task": "task_id"}


def open_cohort(
    output: str | PathLike[str], bids_dir: str | PathLike[str] | None = None, **settings: Any
) -> Cohort:
    """Open what the participant level wrote, as the group level would. Nothing is written.

    Parameters
    ----------
    output
        The output folder.
    bids_dir
        Where the inputs and ``participants.tsv`` are; by default, where the output says they were.
    **settings
        Group-level options, as in a configuration file. If the folder holds several cohorts, choose
        one with ``atlas``, ``task`` and ``session``.
    """
    root = Path(output).absolute()
    values = {_SPELLINGS.get(key, key): value for key, value in settings.items()}
    if not (root / "dataset_description.json").exists():
        remedy = "Give the folder that the participant level wrote to."
        raise MissingInputError("it is no output folder", remedy, path=output)
    links = check_format(root).get("DatasetLinks", {})
    linked = [f"{name}={(root / path).resolve()}" for name, path in links.items()]
    linked = [text for text in linked if bids_dir is None and Path(text.partition("=")[2]).is_dir()]
    chosen = build_settings(values)
    datasets = find_datasets(
        Path(bids_dir) if bids_dir else None, [*linked, *chosen.datasets], root
    )
    inventory = take_inventory(root, datasets, chosen)
    for fault in inventory.faults:
        log.warning("%s", fault)
    studies = [stored.study for stored in load_studies(root, datasets, inventory, chosen)]
    if len(studies) > 1:
        choices = (", ".join(f"{k}={v!r}" for k, v in study.entities.items()) for study in studies)
        listed = some(f"({text.replace('ses=', 'session=')})" for text in choices)
        raise UsageError(
            f"it holds {len(studies)} cohorts", f"Choose one of {listed}.", path=output
        )
    studies[0].scratch = None
    return Cohort(studies[0])


def open_layout(output: str | PathLike[str]) -> BIDSLayout:
    """Index an output folder with pybids, to query it by ``atlas``, ``stat`` and ``suffix``."""
    from bids import BIDSLayout

    extra = Path(__file__).with_name("pybids.json")
    return BIDSLayout(output, validate=False, config=["bids", "derivatives", str(extra)])
