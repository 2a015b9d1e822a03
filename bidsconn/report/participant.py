"""The opening of a participant's report: FC, SC, and one against the other."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from bidsconn.context import Context
from bidsconn.derivatives.figures import to_svg
from bidsconn.model.edges import edge_indices, to_edges
from bidsconn.model.participant import Participant
from bidsconn.model.regions import Atlas, Regions
from bidsconn.model.result import Figure, Finding

if TYPE_CHECKING:
    import matplotlib.figure

DRAWS = 199


@dataclass(frozen=True)
class Overview:
    """One atlas, task and session of a participant."""

    entities: Mapping[str, str]
    n_regions: int
    missing: list[str]
    finding: Finding | None
    caption: str
    svg: bytes


def overview(
    participant: Participant,
    atlas: Atlas,
    entities: Mapping[str, str],
    needs: Collection[str],
    context: Context,
) -> Overview:
    """Draw what the participant has of FC and SC, and relate the two."""
    fc = participant.fc if "fc" in needs else None
    sc = participant.sc if "sc" in needs else None
    names = {"fc": participant.fc_measure, "sc": participant.sc_measure}
    caption = " and ".join(f"{key.upper()} ({names[key]})" for key in sorted(needs)) + "."
    both = fc is not None and sc is not None
    finding = _relate(fc, sc, participant.regions, context.seed) if both else None  # type: ignore[arg-type]
    missing = sorted(set(atlas.regions) - set(participant.regions))
    svg = to_svg(Figure("connectivity", caption, lambda: _draw(fc, sc)))
    return Overview(entities, len(atlas.regions), missing, finding, caption, svg)


def _relate(fc: np.ndarray, sc: np.ndarray, regions: Regions, seed: int) -> Finding | None:
    from bidsconn.stats.pvalues import permutation_p

    linked = to_edges(sc) != 0
    first, second = (ends[linked] for ends in edge_indices(len(sc)))
    weights = sc[first, second]
    if len(weights) < 3 or np.ptp(weights) == 0:
        return None
    weights = (weights - weights.mean()) / weights.std()

    def r(order: np.ndarray) -> float:
        values = fc[order[first], order[second]]
        return float(weights @ values / (len(values) * values.std() or np.nan))

    centres = None if regions.coordinates is None else regions.coordinates.tobytes()
    observed, null = r(np.arange(len(sc))), [*map(r, _orders(regions.names, centres, seed))]
    return Finding(
        "Correlation of SC with FC, over structural edges",
        observed,
        float(np.mean(null)),
        float(permutation_p(observed, null)),
        detail=f"Chance is {DRAWS} relabellings of the regions of FC.",
    )


@lru_cache(maxsize=16)
def _orders(names: tuple[str, ...], centres: bytes | None, seed: int) -> np.ndarray:
    """The relabellings, which everyone with the same regions shares."""
    from bidsconn.stats.spatial import relabellings

    regions = Regions(names, coordinates=None if centres is None else np.frombuffer(centres))
    return relabellings(regions, DRAWS, Context(seed).rng("report"))


def _draw(fc: np.ndarray | None, sc: np.ndarray | None) -> matplotlib.figure.Figure:
    from bidsconn import plotting

    matrices = {title: m for title, m in (("FC", fc), ("SC", sc)) if m is not None}
    figure, panels = plotting.subplots(1, 2 * len(matrices) - 1, (4.0, 3.3))
    # A fixed layout halves the time that each participant's report takes.
    figure.set_layout_engine(None)
    figure.subplots_adjust(0.16 / len(panels), 0.15, 1 - 0.07 / len(panels), 0.92, wspace=0.35)
    for panel, (title, matrix) in zip(panels, matrices.items(), strict=False):
        plotting.heatmap(panel, matrix, title)
    if fc is not None and sc is not None:
        linked = to_edges(sc) != 0
        plotting.scatter(panels[2], to_edges(sc)[linked], to_edges(fc)[linked], "SC", "FC")
    return figure
