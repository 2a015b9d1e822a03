"""What is tested: measures, other analyses' features, and the user's own tables and arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsconn import Cohort, DataError, Feature, Skip, UsageError, edge_indices, measure_title, some
from bidsconn.stats import fisher_z
from bidsconn.stats.blocks import map_rows
from bidsconn_plugins.association import Options

COUPLING = "coupling.regional"
# Tested too by default, where the data allow them and there are at least so many regions.
FURTHER_DEFAULTS = {
    "networks.fc_blocks": 0,
    "networks.sc_blocks": 0,
    "networks.segregation": 12,
    "graph.fc_global": 12,
    "graph.sc_global": 12,
    "gradients.first": 40,
    "gradients.dispersion": 40,
}
CORRELATIONS = ("pearsoncorrelation", "partialcorrelation")
TABLE_SUFFIXES = {".tsv", ".csv", ".txt", ".tab", ".dat", ".gz", ".xls", ".xlsx", ".ods"}


@dataclass(frozen=True)
class Source:
    """A feature's name in the results, and what `fetch` gets it from in any session.

    One that `is_optional` was not asked for, and is passed over where it cannot be tested. With
    a `control`, it gives the feature's values under that condition.
    """

    name: str
    given: str | Path | pd.DataFrame | pd.Series | np.ndarray
    is_optional: bool = False
    control: str = ""

    @classmethod
    def of(cls, given: Any) -> Source:
        """Tell what an item of the option `features` is."""
        if isinstance(given, pd.DataFrame | pd.Series | np.ndarray):
            return cls("values", given)
        if not isinstance(given, str | os.PathLike):
            cause = f"association.features cannot hold a {type(given).__name__}"
            raise UsageError(cause, "Give names, table files, NumPy arrays or data frames.")
        path = Path(given)
        is_file = path.suffix.lower() in TABLE_SUFFIXES or len(path.parts) > 1
        if isinstance(given, str) and not is_file:
            return cls(given, given)
        return cls(path.stem, path)

    def fetch(self, cohort: Cohort, notes: list[str]) -> Feature:
        """The feature, NaN for whoever lacks it."""
        if isinstance(self.given, str):
            feature = _computed(cohort, self.given)
            return replace(feature, values=feature.controls.get(self.control, feature.values))
        if isinstance(self.given, np.ndarray):
            return _from_array(cohort, self.given)
        table = self.given if isinstance(self.given, Path) else pd.DataFrame(self.given)
        return _from_table(cohort, cohort.read_values(table), self.name, notes)

    def in_session(self, other: Cohort, first: Feature, notes: list[str]) -> Feature:
        """The feature in another session than that of `first`."""
        if isinstance(self.given, np.ndarray):
            raise Skip("an array holds one session", "Give a data frame with a column 'session'.")
        feature = self.fetch(other, notes)
        if (feature.kind, feature.labels) != (first.kind, first.labels):
            raise Skip("its columns differ between the sessions")
        return feature


def features(
    cohort: Cohort, options: Options, notes: list[str]
) -> Iterator[tuple[Source, Feature]]:
    """The features that were asked for, or the default. One is held in memory at a time."""
    for source in _named_apart([Source.of(given) for given in options.features]):
        yield source, source.fetch(cohort, notes)
    if options.features:
        return
    try:
        name, feature = COUPLING, _computed(cohort, COUPLING)
        if np.isnan(feature.values).all():
            raise Skip("no region has enough structural edges of different weights")
    except Skip as skip:
        name, feature = _edges(cohort)
        notes.append(f"{name.upper()} was tested, as there is no regional coupling: {skip.cause}.")
    yield Source.of(name), feature
    own_blocks = f"networks.{name}_blocks"  # which were tested with the edges
    for name, fewest_regions in FURTHER_DEFAULTS.items():
        if name == own_blocks or len(cohort.regions) < fewest_regions:
            continue
        try:
            feature = _computed(cohort, name)
        except Skip:
            continue
        yield Source(name, name, is_optional=True), feature


def _edges(cohort: Cohort) -> tuple[str, Feature]:
    """FC, or SC in a study that has only that."""
    try:
        return "fc", _computed(cohort, "fc")
    except Skip:
        with suppress(Skip):
            return "sc", _computed(cohort, "sc")
        raise


def _named_apart(sources: list[Source]) -> list[Source]:
    """Without names that are given twice; the user's own values are numbered if they share one."""
    apart: dict[str, Source] = {}
    for number, source in enumerate(sources, start=1):
        earlier = apart.setdefault(source.name, source)
        is_repeat = all(isinstance(one.given, str) for one in (earlier, source))
        if earlier is not source and not is_repeat:
            name = f"{source.name}{number}"
            apart[name] = replace(source, name=name)
    return list(apart.values())


def _computed(cohort: Cohort, name: str) -> Feature:
    """An analysis's feature, or a measure. Correlations come as Fisher's z."""
    if "." in name:
        feature = cohort.feature(name)
        return replace(feature, description=feature.description or name)
    source = cohort.having("fc" if cohort.modality(name) == "fmri" else "sc")
    feature = cohort.aligned(source.feature(name), source)
    measure = {"fc": cohort.fc_measure, "sc": cohort.sc_measure}.get(name, name)
    label = {"fc": "FC", "sc": "SC"}.get(name) or measure_title(name)
    if measure not in CORRELATIONS:
        return replace(feature, description=label)
    values = map_rows(fisher_z, feature.values)
    return Feature("edge", values, f"{label} (Fisher's z)", scale="raw")


def _from_array(cohort: Cohort, array: np.ndarray) -> Feature:
    """Rows are the cohort's people in order. The other axes say what the values are of."""
    size = len(cohort.regions)
    first, second = edge_indices(size)
    if array.shape == (len(cohort), size, size):
        array = array[:, first, second]
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or len(array) != len(cohort):
        raise UsageError(
            f"association.features is an array of {array.dtype} with the shape {array.shape}",
            f"Give numbers, with a row for each of the {len(cohort)} people in cohort.ids; or a "
            "data frame with a column participant_id.",
        )
    values = np.where(np.isfinite(array), array, np.nan).astype(float).reshape(len(array), -1)
    if values.shape[1] == 1:
        return Feature("scalar", values[:, 0], "values")
    if values.shape[1] in (size, len(first)):
        return Feature("regional" if values.shape[1] == size else "edge", values, "values")
    labels = tuple(f"column {number + 1}" for number in range(values.shape[1]))
    return Feature("labelled", values, "values", labels=labels)


def _from_table(cohort: Cohort, table: pd.DataFrame, name: str, notes: list[str]) -> Feature:
    """Regional if half of the columns or more name regions; else one value per column."""
    regions, labels, values = cohort.regions, list(table.columns), table.to_numpy()
    if np.isnan(values).all():
        where = f" in session {cohort.session}" if cohort.session else ""
        raise Skip(f"'{name}' has no values{where}", "Check its IDs, and its sessions' labels.")
    if len(labels) == 1:
        return Feature("scalar", values[:, 0], labels[0])
    with suppress(DataError):  # it is raised if any column is no region
        return Feature("regional", regions.align(values, labels), name)
    known = {_spelling(region): region for region in regions}
    names = np.array([own if own in regions else known.get(_spelling(own), "") for own in labels])
    is_region = names != ""
    if 2 * is_region.sum() < len(labels):
        notes.append(f"The columns of '{name}' are not the atlas's regions, so it has no map.")
        return Feature("labelled", values, name, labels=tuple(labels))
    if not is_region.all():
        others = some(table.columns[~is_region], 10)
        notes.append(f"Not tested, as they are no regions here: the columns {others} of '{name}'.")
    return Feature("regional", regions.align(values[:, is_region], names[is_region].tolist()), name)


def _spelling(region: str) -> str:
    """What ``Insula L`` and ``insula_l`` share."""
    return re.sub(r"[\W_]+", " ", region.casefold())
