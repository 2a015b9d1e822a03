"""The ``gradients`` analysis: builds one template for all sessions, and aligns everyone to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from bidsconn import Cohort, Context, Feature, Matrices, Regions, Result, Skip, to_edges, to_matrix
from bidsconn.stats import unit_centred
from bidsconn.stats.controls import Control, Controlled, controls_for
from bidsconn_plugins.gradients import ORDINALS, Options, report
from bidsconn_plugins.gradients.embedding import aligned_gradients, aligned_to


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Give each person's gradients and their dispersion as features."""
    measure = cohort.fc_measure if options.measure == "fc" else options.measure
    modality, label = cohort.modality(measure), report.label(options.measure)
    people = cohort.having("fc" if modality == "fmri" else "sc")
    regions, sessions = _sessions(people, measure)
    own = sessions[0]
    reference = np.average([one.mean() for one in sessions], 0, [len(one) for one in sessions])
    found = aligned_gradients(
        own, regions, components=options.components, reference=reference, context=context
    )
    template, session = found.template, people.session or ""

    @cache
    def under(control: Control) -> dict[str, np.ndarray]:
        degrade = control.matching(one.edges(row) for one in sessions for row in range(len(one)))

        def align(person: tuple[str, np.ndarray]) -> np.ndarray:
            id, edges = person
            edges = degrade(edges[columns], context.rng("gradients", session, id))
            return aligned_to(template, to_matrix(edges))[:, : len(ORDINALS)].copy()

        columns, tasks = own.columns, zip(people.ids, own.matrices.edges, strict=True)
        return _values(np.array(context.map(align, tasks, "gradients' controls")))

    controls = controls_for(measure, modality) if options.control else ()
    # The controls miss the noise of a shorter scan, which leaves FC as strong as it was.
    likeness = {f"likeness to the mean {label}": _likeness(own, reference)}
    values = _values(found.people)
    result = report.result(
        found, values["dispersion"], people.ids, regions, label, len(sessions), controls
    )

    def on_all_regions(name: str, control: Control | None = None) -> np.ndarray:
        some = (under(control) if control else values)[name]
        return some if some.ndim == 1 else people.regions.align(some, regions.names)

    descriptions = report.descriptions(found, label)
    for name in values:
        is_regional = name in ORDINALS
        feature = Feature(
            "regional" if is_regional else "scalar",
            on_all_regions(name),
            descriptions[name],
            likeness if options.control else {},
            controls=Controlled(
                {one.condition: partial(on_all_regions, name, one) for one in controls}
            ),
            centred=is_regional,
        )
        result.features[name] = cohort.aligned(feature, people)
    lacking = np.array(people.ids)[np.isnan(values["dispersion"])].tolist()
    reasons = {**people.left_out, **dict.fromkeys(lacking, f"no gradient in their {label}")}
    result.left_out = {id: reasons[id] for id in cohort.ids if id in reasons}
    return result


class _Among(Sequence[np.ndarray]):
    """People's matrices on some of their regions, cut one at a time."""

    def __init__(self, matrices: Matrices, kept: np.ndarray) -> None:
        self.matrices = matrices
        self.columns = slice(None) if kept.all() else to_edges(np.outer(kept, kept))

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, row: Any) -> Any:
        return to_matrix(self.edges(row))

    def edges(self, row: int) -> np.ndarray:
        """One person's edges."""
        return self.matrices.edges[row][self.columns]

    def mean(self) -> np.ndarray:
        """Everyone's mean matrix."""
        return to_matrix(to_edges(self.matrices.mean())[self.columns])


def _sessions(people: Cohort, measure: str) -> tuple[Regions, list[_Among]]:
    """The regions that all sessions have, and each one's matrices on them, this session's first.

    With a template each, sessions would differ in their gradients' signs and order.
    """
    sessions = [(people.regions.names, people.matrices(measure))]
    for other in people.other_sessions().values():
        with suppress(Skip):
            sessions.append((other.regions.names, other.matrices(measure)))
    everywhere = set.intersection(*(set(names) for names, _ in sessions))
    regions = people.regions.take([name in everywhere for name in people.regions])
    return regions, [_Among(own, np.isin(names, regions.names)) for names, own in sessions]


def _values(gradients: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's values, from gradients of the shape (people, regions, components)."""
    leading = gradients[:, :, : len(ORDINALS)]
    offsets = leading - leading.mean(axis=1, keepdims=True)
    values = dict(zip(ORDINALS, leading.transpose(2, 0, 1), strict=False))
    return values | {"dispersion": np.linalg.norm(offsets, axis=2).mean(axis=1)}


def _likeness(people: _Among, reference: np.ndarray) -> np.ndarray:
    typical = unit_centred(to_edges(reference))
    return np.nan_to_num([unit_centred(people.edges(row)) @ typical for row in range(len(people))])
