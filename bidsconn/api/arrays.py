"""Builds a study from arrays in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsconn.configure import build_settings, context_of, part_of
from bidsconn.errors import DataError, UsageError
from bidsconn.model.choices import PEARSON, Choices
from bidsconn.model.participant import Person
from bidsconn.model.regions import Atlas, Regions
from bidsconn.model.roles import Roles
from bidsconn.model.runs import Run
from bidsconn.model.study import Study
from bidsconn.model.symmetry import symmetrize

# Settings that select among files, and so mean nothing for arrays.
_FOR_FILES = {"participant_label", "session_label", "task_id", "participants", "where", "exclude"}


def study_from_arrays(
    series: Sequence[Any] | None,
    sc: Sequence[Any] | None,
    fc: Sequence[Any] | None,
    regions: Regions | Sequence[str] | None,
    ids: Sequence[str] | None,
    phenotypes: Any,
    tr: float | None,
    values: Mapping[str, Any],
) -> Study:
    """See `Cohort.from_arrays`."""
    if misplaced := sorted(_FOR_FILES & values.keys()):
        raise UsageError(f"'{misplaced[0]}' selects among files", "Select with Cohort.take.")
    table = None if phenotypes is None else pd.DataFrame(phenotypes)
    sizes = {len(given) for given in (series, sc, fc, ids, table) if given is not None}
    if len(sizes) != 1:
        raise DataError(f"the arguments hold {sorted(sizes)} people", "Give one entry per person.")
    size = sizes.pop()
    names = [f"sub-{number:03d}" for number in range(1, size + 1)] if ids is None else list(ids)
    if len(set(names)) < size:
        raise DataError("some ids repeat", "Give each person their own.")
    people, volumes, widths = [], [], set()
    for row, name in enumerate(names):
        try:
            runs = _runs(None if series is None else series[row], tr)
            matrices = {
                measure: (modality, _square(given[row]))
                for measure, modality, given in (("weight", "diffusion", sc), (PEARSON, "fmri", fc))
                if given is not None and given[row] is not None
            }
        except DataError as error:
            raise DataError(error.cause, error.remedy, path=name) from None
        widths |= {run.values.shape[1] for run in runs} | {len(m) for _, m in matrices.values()}
        if len(widths | ({len(regions)} if regions else set())) > 1:
            remedy = "Give series as (volumes, regions), and everyone the same regions."
            raise DataError("the number of regions is not the same throughout", remedy, path=name)
        people.append(Person.in_memory(name, runs, matrices))
        volumes.append(sum(len(run.values) for run in runs) or np.nan)
    if not widths:
        raise DataError("there are no data", "Give series, sc or fc.")
    if not isinstance(regions, Regions):
        regions = Regions.numbered(widths.pop()) if regions is None else Regions(regions)
    table = pd.DataFrame(index=range(size)) if table is None else table
    table = table.set_axis(pd.Index(names, name="participant_id")).assign(n_volumes=volumes)
    settings = build_settings(values)
    roles, choices = part_of(settings, Roles), part_of(settings, Choices)
    return Study(Atlas("arrays", regions), people, table, roles, choices, context_of(settings))


def _runs(given: Any, tr: float | None) -> list[Run]:
    if given is None:
        return []
    several = isinstance(given, list | tuple) and (
        isinstance(given[0], Run) or np.ndim(given[0]) == 2
    )
    runs = [
        run if isinstance(run, Run) else Run(np.asarray(run, float), tr)
        for run in (given if several else [given])
    ]
    if any(run.values.ndim != 2 for run in runs):
        raise DataError("a run is not two-dimensional", "Give series as (volumes, regions).")
    return [run.cleaned() for run in runs]


def _square(given: Any) -> np.ndarray:
    matrix = np.asarray(given, float)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise DataError(f"a matrix has the shape {matrix.shape}", "Give (regions, regions).")
    return symmetrize(np.where(np.isinf(matrix), np.nan, matrix))[0]
