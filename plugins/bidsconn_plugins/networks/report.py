"""The summary, tables, findings and methods text of the ``networks`` analysis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pandas as pd

from bidsconn import (
    Cohort,
    Feature,
    Figure,
    Finding,
    Result,
    Table,
    deferred,
    format_estimate,
    measure_title,
    some,
)
from bidsconn.stats import defined_mean
from bidsconn.stats.controls import Control
from bidsconn.stats.means import mean_interval
from bidsconn.stats.networks import OTHER
from bidsconn_plugins.networks.blocks import NetworkConnectivity

_CHAN = """@article{chan2014,
  author = {Chan, M. Y. and Park, D. C. and Savalia, N. K. and Petersen, S. E. and Wig, G. S.},
  title = {Decreased segregation of brain systems across the healthy adult lifespan},
  journal = {Proceedings of the National Academy of Sciences}, volume = {111},
  pages = {E4997--E5006}, year = {2014}, doi = {10.1073/pnas.1415122111}
}"""
_PERSON = {"participant_id": "Participant"}
_BLOCK = {
    "measure": "Measure",
    "first": "One network",
    "second": "The other; the same for the edges within it",
    "value": "Mean over the edges, absent ones too; Fisher's z for correlations",
}
_SEGREGATION = {
    "measure": "Measure",
    "within": "Mean over the edges within networks, with negative ones set to 0",
    "between": "The same between networks",
    "segregation": "(within − between) / within",
}


@dataclass(frozen=True)
class Measured:
    """One measure's values, in the people who have it, and their segregation in each control."""

    name: str
    cohort: Cohort
    values: NetworkConnectivity
    is_fisher_z: bool
    controls: tuple[Control, ...]
    controlled: Mapping[str, np.ndarray]

    @property
    def label(self) -> str:
        """The measure's name in a sentence."""
        return {"fc": "FC", "sc": "SC"}.get(self.name) or measure_title(self.name)

    @property
    def mean_segregation(self) -> float | None:
        """Over the people in whom it is defined."""
        mean = float(defined_mean(self.values.segregation[:, None], 0)[0])
        return None if np.isnan(mean) else mean


def result(found: Sequence[Measured]) -> Result:
    """All but the features and coupling. The first measure gives the headline."""
    summary = {"networks": list(found[0].values.networks.names)}
    segregations = {f"{one.name}_segregation": one.mean_segregation for one in found}
    blocks = pd.concat(map(_blocks, found), ignore_index=True)
    means = blocks.groupby(["measure", "first", "second"], sort=False)["value"].mean().reset_index()
    people = pd.concat(map(_segregation, found), ignore_index=True)
    letters = iter(ascii_lowercase)
    parts = [f"({next(letters)}) Mean {one.label} within and between networks." for one in found]
    caption = " ".join(parts) + (
        f" ({next(letters)}) Each participant's system segregation, with the mean and its 95% CI."
    )
    return Result(
        summary | {"segregation": found[0].mean_segregation} | segregations,
        {
            "blocks": Table(
                blocks,
                _PERSON | _BLOCK,
                "Each participant's network means",
            ),
            "means": Table(means, _BLOCK, "Within and between networks, mean over people"),
            "segregation": Table(
                people, _PERSON | _SEGREGATION, "Each participant's system segregation"
            ),
        },
        figures=[Figure("blocks", caption, deferred(f"{__package__}.figures:blocks", found))],
        findings=[_finding(one) for one in found if one.mean_segregation is not None],
        methods=_methods(found),
        references=[_CHAN],
        notes=list(dict.fromkeys(note for one in found for note in _notes(one))),
    )


def add_coupling(result: Result, ids: Sequence[str], coupling: Feature) -> None:
    """Add each person's coupling by network."""
    data = {
        "participant_id": np.repeat(ids, len(coupling.labels)),
        "network": np.tile(coupling.labels, len(ids)),
        "value": coupling.values.ravel(),
    }
    columns = {"network": "Network", "value": "Mean of its regions' rank coupling of SC with FC"}
    result.tables["coupling"] = Table(data, _PERSON | columns, "Each person's coupling by network")
    draw = deferred(f"{__package__}.figures:coupling", coupling)
    caption = "SC-FC coupling by network: each participant, with the mean and its 95% CI."
    result.figures.append(Figure("coupling", caption, draw))
    result.methods += " A network's coupling is the mean of its regions' rank coupling."


def _blocks(measured: Measured) -> pd.DataFrame:
    ids, pairs = measured.cohort.ids, measured.values.networks.pairs
    first, second = np.tile(np.transpose(pairs), len(ids))
    columns = np.repeat(ids, len(pairs)), measured.name, first, second
    return pd.DataFrame(
        dict(zip(_PERSON | _BLOCK, (*columns, measured.values.blocks.ravel()), strict=True))
    )


def _segregation(measured: Measured) -> pd.DataFrame:
    values = measured.values
    columns = measured.cohort.ids, measured.name, values.within, values.between, values.segregation
    return pd.DataFrame(dict(zip(_PERSON | _SEGREGATION, columns, strict=True)))


def _finding(measured: Measured) -> Finding:
    detail = "Segregation is 0 if networks are as connected to others as within, 1 if isolated."
    if measured.is_fisher_z:
        detail += " A global signal or noise lowers it, so compare only like preprocessing."
    label = f"Segregation of {measured.label} into networks, mean over people"
    value = measured.mean_segregation
    assert value is not None
    interval = mean_interval(measured.values.segregation, measured.cohort.design.families)
    estimate = format_estimate("system segregation", value, interval)
    direction = "higher" if value > 0 else "no higher"
    statement = f"Mean {measured.label} is {direction} within networks than between ({estimate})"
    return Finding(label, value, detail=detail, statement=statement, figure="blocks")


def _notes(measured: Measured) -> Iterator[str]:
    networks = measured.values.networks
    sizes = dict(zip(networks.names, np.bincount(networks.codes), strict=True))
    if lost := len(measured.cohort.regions) - len(networks.codes):
        yield f"{lost} of the regions were left out, as another session lacks them."
    if OTHER in sizes:
        yield f"The network 'other' ({sizes[OTHER]} of the regions) is left out of segregation."
    if single := [name for name, size in sizes.items() if size == 1]:
        yield f"These networks have one region, and so no value within them: {some(single)}."
    if undefined := np.isnan(measured.values.segregation).sum():
        yield (
            f"Segregation of {measured.label} is undefined in {undefined} of the people: it takes "
            "two networks besides 'other', and a mean within them that is clear of 0."
        )


def _methods(found: Sequence[Measured]) -> str:
    measures = " and ".join(
        f"{one.label} (as Fisher's z)" if one.is_fisher_z else one.label for one in found
    )
    names = found[0].values.networks.names
    controls = "".join(
        f" For segregation of {one.label} {control.condition}, {control.method}."
        for one in found
        for control in one.controls
    )
    return (
        f"In each participant, we averaged {measures} over the edges within and between "
        f"{len(names)} networks ({', '.join(names)}). System segregation was "
        "(within − between) / within "
        "(Chan et al. 2014), from the means over all edges of each kind, with negative edges "
        f"set to 0 and without regions that have no network.{controls}"
    )
