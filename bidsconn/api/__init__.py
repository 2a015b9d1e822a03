"""Opens an output folder from Python, with the command line's own code."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bidsconn.base.disk import read_json
from bidsconn.base.errors import DataError, MissingInputError, UsageError, some, suggest
from bidsconn.model.inputs import Dataset
from bidsconn.runner.cache import Runner
from bidsconn.runner.cohort import Cohort
from bidsconn.runner.configure import build_settings
from bidsconn.workflow.discovery import find_datasets
from bidsconn.workflow.group.inventory import take_inventory
from bidsconn.workflow.group.studies import load_studies
from bidsconn.workflow.lenders import lenders_of_output

if TYPE_CHECKING:
    from bids import BIDSLayout

log = logging.getLogger("bidsconn")

FilePath = str | PathLike[str]


def open_cohort(
    output: FilePath,
    bids_dir: FilePath | None = None,
    *,
    atlas: FilePath | None = None,
    task: str | None = None,
    session: str | int | None = None,
    participants: FilePath | Sequence[FilePath] | None = None,
    id_column: str | None = None,
    where: str | None = None,
    exclude: FilePath | None = None,
    group_column: str | None = None,
    groups: Sequence[str | int] | None = None,
    covariates: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    site_column: str | None = None,
    family_column: str | None = None,
    motion_column: str | None = None,
    missing_values: Sequence[str | float] | None = None,
    fc_measure: str | None = None,
    sc_measure: str | None = None,
    sc_transform: Literal["none", "log", "rank"] | None = None,
    sc_density: float | None = None,
    network_column: str | None = None,
    accept: Sequence[str] | None = None,
    random_seed: int | None = None,
    nprocs: int | None = None,
    scheduler: str | None = None,
    **options: object,
) -> Cohort:
    """Open what the participant level wrote, as the group level would. Nothing is written.

    From `participants` on, each keyword is the command line's option of that name, and None is its
    default.

    Parameters
    ----------
    output : path
        The output folder.
    bids_dir : path
        Where the inputs and ``participants.tsv`` are; by default, where the output says they were.
    atlas, task, session
        Which cohort to open, if the folder holds several. `atlas` may be the path of an atlas that
        gives the regions their centres and networks.
    participants, where, exclude
        The phenotype tables, an expression that people must meet, and a list of those to drop.
    id_column
        The column of IDs in those tables, if not ``participant_id`` or the like.
    group_column, groups
        The column that holds the groups, and its reference level and other level.
    covariates, site_column, family_column
        What to adjust for, or ``"none"``. By default age, sex, motion, site and family.
    motion_column
        The phenotype that holds mean framewise displacement, if not ``mean_fd`` or the like.
    categorical, missing_values
        Numeric columns that are factors, and codes that mean missing.
    fc_measure, sc_measure, sc_transform, sc_density
        The FC and SC that analyses see.
    network_column
        The column of the region table that gives the networks.
    accept
        The checks of doubtful data to overrule.
    random_seed, nprocs, scheduler
        The seed of every permutation, the number of cores, and a Dask scheduler's address.
    **options
        Anything else that a configuration file can hold: ``participant_label=["01", "02"]``, or an
        analysis's options, as in ``coupling={"permutations": 500}``.

    Returns
    -------
    Cohort

    Examples
    --------
    After ``bidsconn study out participant``, on a study of six people:

    >>> import bidsconn
    >>> bidsconn.open_cohort("out", group_column="group")
    Cohort(6 people, 12 regions)
    """
    root = _output_folder(output)
    settings = build_settings(
        {
            "atlas": atlas,
            "participants": participants,
            "id_column": id_column,
            "where": where,
            "exclude": exclude,
            "group_column": group_column,
            "groups": groups,
            "covariates": covariates,
            "categorical": categorical,
            "site_column": site_column,
            "family_column": family_column,
            "motion_column": motion_column,
            "missing_values": missing_values,
            "fc_measure": fc_measure,
            "sc_measure": sc_measure,
            "sc_transform": sc_transform,
            "sc_density": sc_density,
            "network_column": network_column,
            "accept": accept,
            "random_seed": random_seed,
            "nprocs": nprocs,
            "scheduler": scheduler,
            **options,
        }
    )
    source = Path(bids_dir) if bids_dir else None
    datasets = find_datasets(source, settings.datasets, root, follow_links=True)
    if not (datasets.members or settings.participants):
        log.warning(
            "The study that %s was made from is no longer where it was, so there are no phenotypes "
            "to test or to adjust for. Give bids_dir= or participants=.",
            output,
        )
    settings, lenders = lenders_of_output(root, datasets, settings)
    inventory = take_inventory(root, datasets, settings)
    studies = load_studies(root, datasets, inventory, settings, lenders)
    runners = [stored.runner for stored in studies]
    chosen = _only_match(runners, {"task": task, "ses": session}, output)
    for fault in (*inventory.faults, *chosen.study.faults):
        log.warning("%s", fault)
    return Cohort(chosen)


def open_layout(output: FilePath) -> BIDSLayout:
    """Index an output folder with pybids.

    Parameters
    ----------
    output : path
        The output folder.

    Returns
    -------
    bids.BIDSLayout
        It can be queried by ``atlas``, ``stat`` and ``suffix``, beside the usual entities. The
        sidecars of analyses' tables are listed, but not indexed as metadata.
    """
    from bids import BIDSLayout, BIDSLayoutIndexer

    # A table's sidecar describes its columns, and pybids takes a column "session" for the entity.
    indexer = BIDSLayoutIndexer(validate=False, suffix="^(?!table$)", regex_search=True)
    config = ["bids", "derivatives", str(Path(__file__).with_name("pybids.json"))]
    return BIDSLayout(_output_folder(output), validate=False, config=config, indexer=indexer)


def _output_folder(output: FilePath) -> Path:
    """The folder as an absolute path. A wrong one is refused, with a guess at the right one."""
    root = Path(output).absolute()
    if _is_output(root):
        return root
    nearby = [*root.parents[:3], *root.glob("*"), *root.glob("derivatives/*")]
    if found := next(filter(_is_output, nearby), None):
        remedy = f"Did you mean {found}?"
    elif not root.exists() and (siblings := list(filter(_is_output, root.parent.glob("*")))):
        remedy = suggest(root.name, [path.name for path in siblings])
    else:
        remedy = "Give the folder that the participant level wrote to."
    cause = "it is no output folder" if root.exists() else "there is no such folder"
    raise MissingInputError(cause, remedy, path=output)


def _is_output(folder: Path) -> bool:
    try:
        description = read_json(folder / "dataset_description.json")
    except (OSError, DataError):
        return False
    return Dataset("", folder, description).pipeline == "bidsconn"


def _only_match(
    runners: Sequence[Runner], entities: Mapping[str, object], output: FilePath
) -> Runner:
    wanted = {key: str(value) for key, value in entities.items() if value is not None}
    matches = [runner for runner in runners if wanted.items() <= runner.study.entities.items()]
    if len(matches) == 1:
        return matches[0]
    listed = some(_keywords(runner.study.entities) for runner in runners)
    raise UsageError(f"{len(matches)} cohorts match", f"Choose one of {listed}.", path=output)


def _keywords(entities: Mapping[str, str]) -> str:
    pairs = (f"{'session' if key == 'ses' else key}={value!r}" for key, value in entities.items())
    return f"({', '.join(pairs)})"
