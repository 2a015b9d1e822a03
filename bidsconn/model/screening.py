"""Judges everyone's connectivity against the cohort's, once, before any analysis sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from statistics import median_low

import numpy as np

from bidsconn.doubts import Doubtful
from bidsconn.errors import BidsconnError, some
from bidsconn.model import defaults
from bidsconn.model.choices import PEARSON, WEIGHTS
from bidsconn.model.edges import to_edges
from bidsconn.model.participant import Person
from bidsconn.model.plausibility import doubt_correlations, doubt_weights
from bidsconn.model.roles import named
from bidsconn.model.sketches import (
    Patterns,
    direct_edges,
    sampled_regions,
    sketch_matrix,
    sketch_runs,
)
from bidsconn.model.study import Study
from bidsconn.parallel import Workers

# A scale is odd beyond this factor and this many SDs. Few people show their spread badly.
_FACTOR, _FACTOR_AMONG_FEW, _SCALE_SDS, _FEW = 5, 9, 6, 10
_FEWEST_IN_SITE = 3
# People share a pattern if they usually correlate this much with the others' mean.
_SHARED = 0.3
# Over fewer than many edges a person can differ widely, unless everyone else is this alike.
_SHARED_AMONG_FEW = 0.9
# In another order, a person has less than this share of the usual correlation.
_UNLIKE = {"FC": 1 / 3, "SC": 1 / 2}
# Real SC has a rank correlation with distance of about -0.5; in a wrong order, above -0.15.
_FALLING = -0.2
_FEWEST_REGIONS, _FEWEST_EDGES, _MANY_EDGES = 3, 60, 400
_MOST_GAPS = 0.25

Doubts = Iterator[tuple[str, Doubtful]]


@dataclass(frozen=True)
class Sketch:
    """One person's FC or SC: a sample of its edges, its scale, and what it shows of itself."""

    edges: np.ndarray
    scale: float | None = None
    doubt: Doubtful | None = None


def screened(study: Study, workers: Workers) -> Study:
    """The study without its doubtful people. Raises `Doubtful` if the doubt is about most."""
    regions = sampled_regions(len(study.atlas.regions))
    # Correlations do not depend on the scale of the series.
    scaled = study.choices.fc_measure == "covariance"
    sketch = partial(_sketch, regions=regions, weight=study.weight, scaled=scaled)
    sketches = list(workers.imap(sketch, study.people, "Checking the data"))
    ids = [person.id for person in study.people]
    sides = {
        side: {id: own[side] for id, own in zip(ids, sketches, strict=True) if side in own}
        for side in ("FC", "SC")
    }
    doubts: dict[str, Doubtful] = {}
    for id, doubt in _doubts(study, sides, regions):
        if doubt.check not in study.accept:
            doubts.setdefault(id, doubt)
    if not doubts:
        return study
    if len(doubts) == len(ids):
        raise next(iter(doubts.values()))
    kept = [id not in doubts for id in ids]
    return replace(
        study,
        people=[person for person in study.people if person.id not in doubts],
        phenotypes=study.phenotypes[kept],
        left_out={**study.left_out, **{id: doubt.cause for id, doubt in doubts.items()}},
        faults=[doubt.leaving_out(id) for id, doubt in doubts.items()],
    )


def _sketch(
    person: Person, regions: np.ndarray, weight: str | None, scaled: bool
) -> dict[str, Sketch]:
    sides = {}
    try:
        if person.load_runs:
            runs = [run.without_blanks() for run in person.load_runs()]
            scale = float(np.nanmean([run.values.std(axis=0) for run in runs])) if scaled else None
            sides["FC"] = Sketch(sketch_runs(runs, regions), scale)
        elif stored := person.measured("fmri").get(PEARSON):
            fc = stored.load()
            sides["FC"] = Sketch(sketch_matrix(fc, regions), None, doubt_correlations(to_edges(fc)))
        if weight and weight in person.matrices:
            sc = person.matrices[weight].load()
            edges = to_edges(sc)
            edges = edges[~np.isnan(edges)]
            scale = float(np.sqrt(np.abs(edges)).sum()) ** 2  # which no one edge decides
            sides["SC"] = Sketch(sketch_matrix(sc, regions), scale, doubt_weights(edges))
    except BidsconnError:
        pass  # the analyses that need these data say why they cannot be read, and the others run
    return sides


def _doubts(study: Study, sides: Mapping[str, dict[str, Sketch]], regions: np.ndarray) -> Doubts:
    """Every doubt, the most telling first."""
    patterns = {}
    for side, sketches in sides.items():
        if not sketches or len(regions) < _FEWEST_REGIONS:
            continue
        yield from _of_themselves(study, sketches)
        yield from _odd_scales(study, side, sketches)
        ids, edges = list(sketches), np.array([sketch.edges for sketch in sketches.values()])
        patterns[side] = Patterns.of(ids, edges)
        yield from _copies(side, patterns[side])
        if side == "SC":  # a few strong edges would otherwise be all of the pattern
            shapes = patterns[side] = Patterns.of(ids, np.sign(edges) * np.sqrt(np.abs(edges)))
        else:
            shapes = Patterns.of(ids, np.array([direct_edges(own) for own in edges]))
        whole = set(compress(ids, np.isnan(edges).mean(axis=1) < _MOST_GAPS))
        yield from (pair for pair in _misordered(side, shapes) if pair[0] in whole)
    if "SC" in patterns and "sc-distance" not in study.accept:
        _check_distance(study, patterns["SC"], patterns.get("FC"), regions)


def _of_themselves(study: Study, sketches: Mapping[str, Sketch]) -> Doubts:
    found = {id: sketch.doubt for id, sketch in sketches.items() if sketch.doubt}
    first = next(iter(found.values()), None)
    if first and first.check not in study.accept and 2 * len(found) > len(sketches):
        first.path = some(found)
        raise first
    yield from found.items()


def _odd_scales(study: Study, side: str, sketches: Mapping[str, Sketch]) -> Doubts:
    """People far from the cohort's scale, unless their site, which is adjusted for, shares it."""
    scales = {id: sketch.scale for id, sketch in sketches.items() if sketch.scale is not None}
    logs = {id: float(np.log(scale)) for id, scale in scales.items() if scale}
    if not logs:
        return
    for id in [id for id in scales if id not in logs]:
        yield id, Doubtful(f"their {side} is all zeros", "Check the step that made it.", "scale")
    factors = _outliers(logs)
    for site in _sites(study) if factors else ():
        own = {id: logs[id] for id in site if id in logs}
        if len(own) >= _FEWEST_IN_SITE:
            odd = _outliers(own)
            factors = {id: factor for id, factor in factors.items() if id not in own} | odd
    remedy = "Give everyone's in one unit. If a site has its own, name it with --site-column."
    for id, factor in factors.items():
        what = "SC is" if side == "SC" else "series are"
        yield id, Doubtful(f"their {what} on {factor:.2g} times the usual scale", remedy, "scale")


def _outliers(logs: Mapping[str, float]) -> dict[str, float]:
    """The factors of those far from the middle. Low medians take a side where halves differ."""
    middle = median_low(logs.values())
    spread = 1.48 * median_low(abs(value - middle) for value in logs.values())
    limit = max(np.log(_FACTOR if len(logs) >= _FEW else _FACTOR_AMONG_FEW), _SCALE_SDS * spread)
    return {id: np.exp(value - middle) for id, value in logs.items() if abs(value - middle) > limit}


def _sites(study: Study) -> list[list[str]]:
    table, chosen = study.phenotypes, study.roles.site_column
    columns = named(chosen) if chosen else defaults.candidates("site", table.columns)
    if not columns:
        return []
    sites = defaults.categories(table[columns[0]])
    return [list(sites.index[sites == site]) for site in sites.dropna().unique()]


def _copies(side: str, patterns: Patterns) -> Doubts:
    copies = patterns.copies()
    sizes = [1 + len(later) for later in copies.values()]
    # An atlas's or a group's SC is given to many people on purpose.
    in_templates = sum(size for size in sizes if size >= min(3, len(patterns.ids)))
    if side == "SC" and 2 * in_templates > len(patterns.ids):
        return
    remedy = "Check whose files they are, and list the wrong one in --exclude."
    for first, later in copies.items():
        for id in later:
            yield id, Doubtful(f"their {side} is a duplicate of {first}'s", remedy, "duplicates")


def _misordered(side: str, patterns: Patterns) -> Doubts:
    """People who have next to none of the pattern that the others share."""
    if len(patterns.ids) < 5 or patterns.values.shape[1] < _FEWEST_EDGES:
        return
    likeness = patterns.likeness
    is_low = likeness < _UNLIKE[side] * np.quantile(likeness, 0.75)
    if not 0 < 2 * is_low.sum() <= len(is_low):
        return
    usual, size = np.median(likeness[~is_low]), patterns.values.shape[1]
    if usual < (_SHARED if size >= _MANY_EDGES else _SHARED_AMONG_FEW):
        return
    spread = 1.48 * np.median(np.abs(likeness[~is_low] - usual))
    limit = min(_UNLIKE[side] * usual, usual - (3 if size >= 2 * _MANY_EDGES else 6) * spread)
    remedy = "Give everyone's regions in one order, or name them in a header."
    for row in np.flatnonzero(likeness < limit):
        cause = (
            f"their {side} is unlike the others' (r = {likeness[row]:.2f}, against {usual:.2f}), "
            "as when regions are in another order"
        )
        yield patterns.ids[row], Doubtful(cause, remedy, "region-order")


def _check_distance(study: Study, sc: Patterns, fc: Patterns | None, regions: np.ndarray) -> None:
    """Refuse SC that does not fall with distance, where FC does or people share SC's pattern."""
    centres = study.atlas.regions.coordinates
    # A mean along streamlines, such as QA, need not fall.
    if centres is None or not sc.ids or study.weight not in set(WEIGHTS) - {"qa"}:
        return
    distances = to_edges(np.linalg.norm(centres[regions, None] - centres[regions], axis=2))
    if (known := np.isfinite(distances)).sum() < _MANY_EDGES:
        return

    def trend(patterns: Patterns) -> float:
        pair = patterns.values.mean(axis=0)[known], distances[known]
        return float(np.corrcoef(*(np.sort(x).searchsorted(x) for x in pair))[0, 1])

    with np.errstate(invalid="ignore"):
        if not (structural := trend(sc)) > _FALLING:
            return
        functional = trend(fc) if fc and fc.ids else 0
    if functional < _FALLING:
        evidence = f"while FC does ({functional:.2f}), so SC's regions seem to be"
    elif len(sc.ids) > 2 and np.median(sc.likeness) > _SHARED:
        evidence = "so its regions seem to be"
    else:
        return
    raise Doubtful(
        f"SC does not fall with distance (rank correlation {structural:.2f}), {evidence} in "
        "another order than the region table's",
        "Give the matrices a header of region names, or put them in the table's order.",
        "sc-distance",
    )
