"""Judges everyone's connectivity against the cohort's, once, before any analysis sees it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from statistics import median_low
from typing import NoReturn

import numpy as np

from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.base.errors import BidsconnError, Doubtful, Skip
from bidsconn.base.parallel import Workers
from bidsconn.model.choices import PEARSON, WEIGHTS
from bidsconn.model.matrices import doubt_correlations, doubt_weights
from bidsconn.model.person import Person
from bidsconn.model.roles import default_columns, named
from bidsconn.model.sketches import (
    Patterns,
    direct_edges,
    sampled_regions,
    sketch_matrix,
    sketch_runs,
)
from bidsconn.model.study import Study
from bidsconn.model.variables import categories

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
# For FC's direct edges it is -0.26 or less in real cohorts, and about 0 on another atlas's centres.
_FC_FALLING = -0.1
# With fewer regions, they may be whole networks, whose centres say little.
_FINE_ATLAS = 62
# Direct edges correlate 0.8 with their paths of two steps in real FC, and 0.5 in random wiring.
_TRANSITIVE = 0.7
_FEWEST_REGIONS, _FEWEST_EDGES, _MANY_EDGES = 3, 60, 400
_MOST_GAPS = 0.25
_MODALITIES = {"FC": "fmri", "SC": "diffusion"}


@dataclass(frozen=True)
class Sketch:
    """One person's FC or SC: a sample of its edges, its scale, and what it shows of itself."""

    edges: np.ndarray
    scale: float | None = None
    doubt: Doubtful | None = None


Sketches = dict[str, Sketch]
Doubts = Iterator[tuple[str, Doubtful]]


def screened(study: Study, workers: Workers) -> Study:
    """The study without its doubtful people, and with a fault for each.

    Where the doubt is about most people's FC or SC, they stay, and those data cannot be read.
    """
    regions = sampled_regions(len(study.atlas.regions))
    if len(regions) < _FEWEST_REGIONS:
        return study
    doubts: dict[str, Doubtful] = {}
    refusals: dict[str, Doubtful] = {}
    sides = _sketches(study, regions, workers)
    distances = _distances(study, regions)
    for side, sketches in sides.items():
        refusal = _shared_doubt(sketches, study.accept)
        if not refusal:
            shapes = _patterns(sketches, _rooted if side == "SC" else direct_edges)
            if side == "FC" and "fc-distance" not in study.accept:
                refusal = _doubt_centres(study, shapes, _where_measured(distances, sketches))
            elif side == "SC" and "sc-distance" not in study.accept:
                refusal = _doubt_distance(study, shapes, sides.get("FC"), distances)
        if refusal:
            refusals[_MODALITIES[side]] = refusal
            continue
        for id, doubt in _personal_doubts(study, side, sketches, shapes):
            if doubt.check not in study.accept:
                doubts.setdefault(id, doubt)
    if not doubts and not refusals:
        return study
    kept = [person.id not in doubts for person in study.people]
    if not any(kept):
        raise next(iter(doubts.values()))
    return replace(
        study,
        people=[_withholding(person, refusals) for person in compress(study.people, kept)],
        phenotypes=study.phenotypes[kept],
        left_out={**study.left_out, **{id: doubt.cause for id, doubt in doubts.items()}},
        faults=[*refusals.values(), *(doubt.leaving_out(id) for id, doubt in doubts.items())],
    )


def _withholding(person: Person, refusals: Mapping[str, Doubtful]) -> Person:
    matrices = dict(person.matrices)
    for name, stored in person.matrices.items():
        if doubt := refusals.get(stored.modality):
            matrices[name] = replace(stored, load=partial(_refuse, doubt))
    if person.load_runs and (doubt := refusals.get(_MODALITIES["FC"])):
        person = replace(person, load_runs=partial(_refuse, doubt))
    return replace(person, matrices=matrices)


def _refuse(doubt: Doubtful) -> NoReturn:
    raise Skip(doubt.cause, doubt.remedy)


def _sketches(study: Study, regions: np.ndarray, workers: Workers) -> dict[str, Sketches]:
    # Correlations do not depend on the scale of the series.
    scaled = study.choices.fc_measure == "covariance"
    sketch = partial(_sketch, regions=regions, weight=study.weight, scaled=scaled)
    found = workers.imap(sketch, study.people, "Checking the data")
    sides: dict[str, Sketches] = {side: {} for side in _MODALITIES}
    for person, own in zip(study.people, found, strict=True):
        for side in own:
            sides[side][person.id] = own[side]
    return {side: sketches for side, sketches in sides.items() if sketches}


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


def _shared_doubt(sketches: Sketches, accept: Collection[str]) -> Doubtful | None:
    """What most people's matrices show of themselves."""
    doubts = [own.doubt for own in sketches.values() if own.doubt and own.doubt.check not in accept]
    return doubts[0] if 2 * len(doubts) > len(sketches) else None


def _personal_doubts(study: Study, side: str, sketches: Sketches, shapes: Patterns) -> Doubts:
    """Every doubt about one person, the most telling first."""
    yield from ((id, own.doubt) for id, own in sketches.items() if own.doubt)
    yield from _odd_scales(study, side, sketches)
    yield from _copies(side, _patterns(sketches))
    for id, doubt in _misordered(side, shapes):
        if np.isnan(sketches[id].edges).mean() < _MOST_GAPS:
            yield id, doubt


def _patterns(sketches: Sketches, transform: Callable[..., np.ndarray] = np.asarray) -> Patterns:
    return Patterns.of(list(sketches), np.array([transform(s.edges) for s in sketches.values()]))


def _rooted(weights: np.ndarray) -> np.ndarray:
    """A few strong edges would otherwise be all of the pattern."""
    return np.sign(weights) * np.sqrt(np.abs(weights))


def _odd_scales(study: Study, side: str, sketches: Sketches) -> Doubts:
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
    columns = named(chosen) if chosen else default_columns("site", table.columns)
    if not columns:
        return []
    sites = categories(table[columns[0]])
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


def _distances(study: Study, regions: np.ndarray) -> np.ndarray | None:
    """The lengths of the sketches' edges, if enough are known to show a trend."""
    centres = study.atlas.regions.coordinates
    if centres is None:
        return None
    distances = to_edges(np.linalg.norm(centres[regions, None] - centres[regions], axis=2))
    return distances if np.isfinite(distances).sum() >= _MANY_EDGES else None


def _where_measured(distances: np.ndarray | None, sketches: Sketches) -> np.ndarray | None:
    """Without the lengths of edges at regions that most people lack, if enough are left."""
    if distances is None:
        return None
    people = sum(to_matrix(np.abs(own.edges) > 0).any(axis=1) for own in sketches.values())
    is_usual = 2 * np.asarray(people) > len(sketches)
    known = np.where(to_edges(np.outer(is_usual, is_usual)), distances, np.nan)
    return known if np.isfinite(known).sum() >= _MANY_EDGES else None


def _doubt_centres(study: Study, fc: Patterns, distances: np.ndarray | None) -> Doubtful | None:
    """FC that has neighbourhoods, but not the atlas's, so that its networks and maps are wrong."""
    if distances is None or len(study.atlas.regions) < _FINE_ATLAS or not _is_shared(fc):
        return None
    if not _has_neighbourhoods(fc) or not (trend := _trend(fc, distances)) > _FC_FALLING:
        return None
    return Doubtful(
        f"FC does not fall with the distance between the regions of {study.atlas.name} (rank "
        f"correlation {trend:.2f}), so the data seem to be on another atlas, or in another order",
        "Give the atlas that they were made with, or a header of region names.",
        "fc-distance",
    )


def _doubt_distance(
    study: Study, sc: Patterns, fc: Sketches | None, distances: np.ndarray | None
) -> Doubtful | None:
    """SC that does not fall with distance, where FC does or people share SC's pattern."""
    # A mean along streamlines, such as QA, need not fall.
    if distances is None or study.weight not in set(WEIGHTS) - {"qa"}:
        return None
    if not (structural := _trend(sc, distances)) > _FALLING:
        return None
    if fc and (functional := _trend(_patterns(fc), distances)) < _FALLING:
        evidence = f"while FC does ({functional:.2f}), so SC's regions seem to be"
    elif _is_shared(sc):
        evidence = "so its regions seem to be"
    else:
        return None
    return Doubtful(
        f"SC does not fall with distance (rank correlation {structural:.2f}), {evidence} in "
        "another order than the region table's",
        "Give the matrices a header of region names, or put them in the table's order.",
        "sc-distance",
    )


def _is_shared(patterns: Patterns) -> bool:
    return len(patterns.ids) > 2 and bool(np.median(patterns.likeness) > _SHARED)


def _has_neighbourhoods(patterns: Patterns) -> bool:
    """Whether linked regions have the same other links, as neighbours do, in whatever order."""
    edges = patterns.values.sum(axis=0)
    matrix = to_matrix(edges)
    return bool(np.corrcoef(edges, to_edges(matrix @ matrix))[0, 1] > _TRANSITIVE)


def _trend(patterns: Patterns, distances: np.ndarray) -> float:
    """The rank correlation of the mean pattern with distance; NaN if either is flat."""
    known = np.isfinite(distances)
    pair = patterns.values.sum(axis=0)[known], distances[known]
    with np.errstate(invalid="ignore"):
        return float(np.corrcoef(*(np.sort(x).searchsorted(x) for x in pair))[0, 1])
