"""Who is in a group analysis: their regions, their phenotypes and the design of tests on them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bidsconn.base.edges import edge_positions
from bidsconn.base.errors import Lacking, UsageError, suggest
from bidsconn.model.adjustment import Adjustment
from bidsconn.model.regions import Regions
from bidsconn.model.result import Feature
from bidsconn.model.roles import Groups
from bidsconn.model.study import Study
from bidsconn.model.variables import check_column
from bidsconn.stats.blocks import map_rows
from bidsconn.stats.controls import Controlled


class CohortData:
    """The people of a study who meet some needs, on the regions that all of them have.

    The public `Cohort` adds their connectivity, and runs analyses on it.
    """

    def __init__(
        self,
        study: Study,
        needs: Collection[str] = (),
        among: Collection[int] | None = None,
        phenotype: str | None = None,
    ) -> None:
        self._study, self._needs, self._among = study, frozenset(needs), among
        self._phenotype = phenotype
        self._draw = study.draw(needs, among, phenotype)
        self.ids = tuple(study.people[row].id for row in self._draw.people)
        self.regions: Regions = study.atlas.regions.take(self._draw.regions)
        self.left_out = self._draw.left_out

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def phenotypes(self) -> pd.DataFrame:
        """One row per person, with ``n_volumes`` and, where known, ``mean_fd``."""
        return self._study.phenotypes.iloc[self._draw.people]

    def factor(self, column: str) -> np.ndarray | None:
        """Read a phenotype as a factor.

        Parameters
        ----------
        column : str
            A column of `phenotypes`.

        Returns
        -------
        array of shape (n_people,) or None
            The levels as text, "" where missing. None if the column holds quantities.
        """
        return self._study.roles.factor(self.phenotypes, column)

    def variable(self, column: str) -> pd.Series:
        """Read a phenotype as it is tested.

        Parameters
        ----------
        column : str
            A column of `phenotypes`.

        Returns
        -------
        pandas.Series
            Floats, or a factor's levels as text. NaN is missing.
        """
        return self._study.roles.variable(self.phenotypes, column)

    @property
    def phenotype(self) -> pd.Series:
        """The variable under test, in an analysis that needs ``phenotype``. No value is missing."""
        if self._phenotype is None:
            raise Lacking("no phenotype is under test", "Declare the need 'phenotype'.")
        return self.variable(self._phenotype)

    @property
    def group_column(self) -> str | None:
        """The column that holds the groups, if one was named."""
        return self._study.roles.group_column

    @property
    def motion_column(self) -> str | None:
        """The phenotype that holds mean framewise displacement, if anyone has a value."""
        names = self._study.roles.columns_for("mean_fd", self.phenotypes.columns)
        return next((name for name in names if self.phenotypes[name].notna().any()), None)

    @cached_property
    def groups(self) -> Groups:
        """The two groups. Declare the need ``groups``, or select with ``having("groups")``.

        Raises `Skip` if they can hardly be told from what is adjusted for by default.
        """
        study = self._study
        labels = study.group_labels[self._draw.people]
        if (labels < 0).any():
            raise Lacking("not everyone is in one of two groups", "Select with having('groups').")
        column = str(study.roles.group_column)
        self.adjustment_for(column).check_separable(pd.Series(labels, dtype=float))
        names = study.roles.group_names(study.phenotypes)
        return Groups(column, *names, labels)

    @property
    def session(self) -> str | None:
        """The session's label, where sessions split the study."""
        return self._study.entities.get("ses")

    @property
    def _tested(self) -> str | None:
        if self._phenotype:
            return self._phenotype
        return self.group_column if "groups" in self._needs else None

    @property
    def _adjustable(self) -> pd.DataFrame:
        """The phenotypes, less the groups where those are under test beside another column."""
        if "groups" not in self._needs or self._tested == self.group_column:
            return self.phenotypes
        return self.phenotypes.drop(columns=self.group_column)

    @cached_property
    def adjustment(self) -> Adjustment:
        """The columns behind `design`, and the defaults that were dropped."""
        return Adjustment.of(self._adjustable, self._study.roles, self._tested)

    def adjustment_for(self, column: str) -> Adjustment:
        """Choose what a test of one phenotype is adjusted for.

        Parameters
        ----------
        column : str
            The column under test.

        Returns
        -------
        Adjustment
            The columns behind `design_for`: those that fit the people who have a value.
        """
        known = self.variable(column).notna().to_numpy()
        return Adjustment.of(self.phenotypes, self._study.roles, column, known)

    def _testable(self, column: str) -> Adjustment:
        """The adjustment for a column, once it is known to be clean and apart from the defaults."""
        study, tested, adjustment = self._study, self.variable(column), self.adjustment_for(column)
        check_column(tested, study.accept, is_factor=tested.dtype != float)
        if column == study.roles.group_column:
            tested = tested.mask(study.group_labels[self._draw.people] < 0)
        adjustment.check_separable(tested)
        return adjustment

    @property
    def fc_measure(self) -> str:
        """The name of the measure that `fc` holds."""
        return self._study.choices.fc_measure

    @property
    def sc_measure(self) -> str | None:
        """The name of the measure that `sc` holds."""
        return self._study.sc_measure

    def modality(self, measure: str) -> str:
        """Say where a measure's data come from.

        Parameters
        ----------
        measure : str
            A measure's name, ``"fc"`` or ``"sc"``.

        Returns
        -------
        str
            ``"fmri"`` or ``"diffusion"``.
        """
        known = {"fc": "fmri", "sc": "diffusion", **self._study.modalities}
        if measure not in known:
            raise UsageError(f"no measure is named '{measure}'", suggest(measure, known))
        return known[measure]

    def aligned(
        self, feature: Feature, source: CohortData, ids: Sequence[str] | None = None
    ) -> Feature:
        """Bring another cohort's feature to these people and regions.

        Parameters
        ----------
        feature : Feature
            Values over the people and regions of `source`.
        source : Cohort
            Such as a part of this cohort, or another session.
        ids : sequence of str, optional
            The people to give rows for, in place of these.

        Returns
        -------
        Feature
            NaN for the people and regions that `source` lacks.
        """
        ids = self.ids if ids is None else tuple(ids)
        if source.ids == ids and source.regions.names == self.regions.names:
            return feature
        rows, columns = _positions(ids, source.ids), _positions(self.regions, source.regions)
        if feature.kind == "edge":
            columns = edge_positions(columns, len(source.regions))
        given = np.asarray(feature.values)

        def take(people: np.ndarray) -> np.ndarray:
            values = given[people].astype(float, copy=False)
            if feature.kind in ("regional", "edge"):
                values = values[:, columns]
                values[:, columns < 0] = np.nan
            values[people < 0] = np.nan
            return values

        values = map_rows(take, rows)
        covariates = {
            name: np.where(rows < 0, np.nan, np.asarray(column, float)[rows])
            for name, column in feature.covariates.items()
        }

        def under(condition: str) -> np.ndarray:
            own = Feature(feature.kind, feature.controls[condition])
            return self.aligned(own, source, ids).values

        controls = Controlled({name: partial(under, name) for name in feature.controls})
        return replace(feature, values=values, covariates=covariates, controls=controls)


def _positions(wanted: Sequence[str], known: Sequence[str]) -> np.ndarray:
    rows = {name: row for row, name in enumerate(known)}
    return np.array([rows.get(name, -1) for name in wanted])
