"""What the phenotype columns are for: covariates, sites, families and groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bidsconn.errors import UsageError, some, suggest
from bidsconn.stats.design import Design


@dataclass(frozen=True)
class Groups:
    """Two groups. `labels` is 0 for each person of `reference`, and 1 for each of `other`."""

    column: str
    reference: str
    other: str
    labels: np.ndarray


@dataclass(frozen=True)
class Roles:
    """Names of phenotype columns, and the two values of the group column."""

    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    site_column: str | None = None
    family_column: str | None = None
    group_column: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def required(self) -> list[str]:
        """The columns without which a person is left out. One with no family is their own."""
        return [*self.covariates, *filter(None, [self.site_column])]

    def check(self, phenotypes: pd.DataFrame) -> None:
        """Refuse columns that the table does not have."""
        named = [*self.required, *self.categorical, self.family_column, self.group_column]
        for column in filter(None, named):
            if column not in phenotypes:
                remedy = suggest(column, phenotypes.columns)
                raise UsageError(f"the phenotypes have no column '{column}'", remedy)
        if self.groups and not self.group_column:
            raise UsageError("--groups needs --group-column", "Name the column that holds them.")
        if self.group_column in self.required:
            cause = f"'{self.group_column}' is both the group column and adjusted for"
            raise UsageError(cause, "Take it out of --covariates and --site-column.")

    def group_names(self, phenotypes: pd.DataFrame) -> tuple[str, str]:
        """The reference group and the other, as they are spelt in `levels`."""
        found = sorted(set(levels(phenotypes[self.group_column])) - {""})
        if not self.groups and len(found) != 2:
            cause = f"'{self.group_column}' has {len(found)} values ({some(found)})"
            raise UsageError(cause, "Name two of them with --groups REFERENCE OTHER.")
        spellings = {_key(name): name for name in found}
        for name in self.groups:
            if _key(name) not in spellings:
                raise UsageError(
                    f"no one's '{self.group_column}' is '{name}'", suggest(name, found)
                )
        reference, other = (str(spellings[_key(name)]) for name in self.groups or found)
        if reference == other:
            raise UsageError("--groups names one group twice", "Name two different groups.")
        return reference, other

    def design(self, phenotypes: pd.DataFrame) -> Design:
        """Code the covariates, with one indicator per level of a factor after its first."""
        columns: dict[str, Any] = {}
        for name in self.covariates:
            if self.is_factor(phenotypes, name):
                values = levels(phenotypes[name])
                columns |= {f"{name}={level}": values == level for level in np.unique(values)[1:]}
            else:
                columns[name] = phenotypes[name]
        families = None
        if self.family_column:
            named = levels(phenotypes[self.family_column])
            families = [name or f"\t{row}" for row, name in enumerate(named)]
        return Design(
            len(phenotypes),
            np.array(list(columns.values()), float).T if columns else None,
            sites=levels(phenotypes[self.site_column]) if self.site_column else None,
            families=families,
            covariate_names=list(columns),
        )

    def is_factor(self, phenotypes: pd.DataFrame, name: str) -> bool:
        """Whether a column holds categories rather than quantities."""
        declared = name in (*self.categorical, self.site_column, self.family_column)
        return declared or not pd.api.types.is_numeric_dtype(phenotypes[name])


def levels(column: pd.Series) -> np.ndarray:
    """A column as text, "" where missing. Values that differ only in case are one level."""
    spellings: dict[str, str] = {}
    texts = ["" if pd.isna(value) else _text(value) for value in column]
    return np.array([spellings.setdefault(text.casefold(), text) for text in texts], dtype=str)


def _text(value: Any) -> str:
    return (
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
    )


def _key(name: str) -> str:
    return name.casefold().removesuffix(".0")
