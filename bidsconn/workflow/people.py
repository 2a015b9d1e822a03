"""Reads stored series and matrices back as people, for each atlas, task and session."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

import numpy as np

from bidsconn.atlases.joining import named_apart
from bidsconn.atlases.stored import read_atlas
from bidsconn.base.disk import fingerprint
from bidsconn.base.entities import comparable, compose_name
from bidsconn.base.errors import BidsconnError, DataError, ExitCode, some
from bidsconn.files import tsv
from bidsconn.model.choices import PEARSON
from bidsconn.model.inputs import Matrix, Series
from bidsconn.model.person import Person, Stored
from bidsconn.model.regions import Atlas, Regions
from bidsconn.model.runs import Run
from bidsconn.plugin.records import resolve
from bidsconn.plugin.registry import installed
from bidsconn.store.items import read_matrix, read_run
from bidsconn.store.spool import Spool
from bidsconn.store.steps import SERIES, Entry
from bidsconn.store.versions import code_version

K = TypeVar("K")
T = TypeVar("T")

Members = dict[str, list[Entry]]  # by participant id
Items = Mapping[str, Series | Matrix]  # by the path of their entry

MODALITIES = {"func": "fmri", "dwi": "diffusion"}  # by datatype
# Entities that tell a person's runs apart. Any other that differs marks a version of the same data.
_REPEATS = ("run", "dir", "acq")


class Scope(NamedTuple):
    """The atlas, task and session of one study. A part that does not apply is ""."""

    atlas: str
    task: str
    ses: str

    def __str__(self) -> str:
        return compose_name(self.entities, "").rstrip("_")

    @property
    def entities(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value}


def grouped(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Collect things by key, in order."""
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return dict(groups)


def by_scope(
    entries: Iterable[Entry], scanned: Collection[tuple[str, str]]
) -> dict[Scope, list[Entry]]:
    """Pair a person's FC with the SC of its session, or else with all their SC for that atlas.

    A session whose own scan failed or was dropped, as `scanned` tells, borrows no other's.
    """
    by_datatype = grouped(entries, lambda entry: entry.datatype)
    scopes = grouped(by_datatype.get("func", []), _scope)
    with_fc = {scope.atlas for scope in scopes}
    by_atlas = grouped(by_datatype.get("dwi", []), lambda entry: entry.entities["atlas"])
    for atlas, scans in by_atlas.items():
        if atlas not in with_fc:
            scopes |= grouped(scans, lambda entry: _scope(entry)._replace(task=""))
            continue
        tried = {comparable(session) for name, session in scanned if name in (atlas, "")}
        for scope in [scope for scope in scopes if scope.atlas == atlas]:
            session = comparable(scope.ses)
            own = [entry for entry in scans if comparable(_scope(entry).ses) == session]
            scopes[scope] += own if own or session in tried else scans
    return scopes


def _scope(entry: Entry) -> Scope:
    return Scope(*(entry.entities.get(key, "") for key in Scope._fields))


def read_people(
    root: Path, members: Members, in_memory: Items | None = None, spool: Spool | None = None
) -> tuple[Atlas, list[Person]]:
    """The atlas of some people's entries, and the people, whose data are read when first used.

    `in_memory` holds any series and matrices that need not be read again. What is read is
    kept in `spool`.
    """
    entries = [entry for own in members.values() for entry in own]
    atlas, headers = _atlas_and_headers(root, entries)
    regions = atlas.regions
    aligned = {
        path: item
        for path, item in (in_memory or {}).items()
        if item.atlas.regions.names == regions.names
    }
    people = [_person(root, id, own, regions, headers, aligned) for id, own in members.items()]
    if spool:
        people = [_spooled(one, members[one.id], len(regions), spool) for one in people]
    return atlas, people


def atlas_of(root: Path, entries: list[Entry]) -> Atlas:
    """The stored atlas of some entries, with the regions that any of them lists."""
    return _atlas_and_headers(root, entries)[0]


def region_names(root: Path, entry: Entry) -> list[str]:
    """The header of a stored series or matrix."""
    return tsv.read_numbers(root / entry.path, square=not entry.is_series)[0]


def _atlas_and_headers(root: Path, entries: list[Entry]) -> tuple[Atlas, dict[str, list[str]]]:
    """The atlas, and the region names behind each `Entry.header`. One file of each is read."""
    atlas = read_atlas(root, entries[0].entities["atlas"])
    headers = {fingerprint(atlas.regions.names): list(atlas.regions)}
    for entry in entries:
        if entry.header not in headers:
            headers[entry.header] = region_names(root, entry)
    _require_one_naming(entries, headers)
    listed = {name for header in {entry.header for entry in entries} for name in headers[header]}
    if len(listed) < len(atlas.regions):
        regions = atlas.regions.take([name in listed for name in atlas.regions])
        atlas = Atlas(atlas.name, regions, atlas.image, atlas.space, atlas.description)
    return atlas, headers


def _require_one_naming(entries: list[Entry], headers: Mapping[str, list[str]]) -> None:
    """Entries are joined by name, and in Schaefer's two namings one name can be two parcels."""
    examples = {entry.header: Path(entry.path).name for entry in entries}
    for first, second in combinations(examples, 2):
        if named_apart(headers[first], headers[second]):
            raise DataError(
                f"{examples[first]} and {examples[second]} name Schaefer's parcels differently, "
                "as its releases before and after 2019 do",
                "Make everyone's data with one release, or analyse each kind apart, with "
                "--participant-label and an output folder of its own.",
            )


def _person(
    root: Path,
    id: str,
    entries: list[Entry],
    regions: Regions,
    headers: Mapping[str, list[str]],
    in_memory: Items,
) -> Person:
    by_measure = grouped(entries, lambda entry: entry.measure)
    runs = by_measure.pop(SERIES, [])
    versions = grouped(runs, _version)
    if len(versions) > 1:
        _refuse_ambiguity(id, [same[0] for same in versions.values()])
    matrices = {
        measure: Stored(
            partial(_read_measure, root, id, same, regions, in_memory),
            MODALITIES[same[0].datatype],
            _present(same, regions, headers),
            same[0].options,
        )
        for measure, same in by_measure.items()
        if _is_usable(same, total_volumes(runs) or fc_volumes(entries))
    }
    session = (runs or entries)[0].entities.get("ses")
    if not runs:
        return Person(id, session, matrices=matrices, volumes=fc_volumes(entries))
    load_runs = partial(_read_runs, root, runs, regions, in_memory)
    return Person(id, session, load_runs, _present(runs, regions, headers), matrices)


def _spooled(person: Person, entries: list[Entry], n_regions: int, spool: Spool) -> Person:
    matrices = {
        name: replace(stored, load=spool.keeping(stored.load, n_regions**2))
        for name, stored in person.matrices.items()
    }
    if not person.load_runs:
        return replace(person, matrices=matrices)
    runs = [entry for entry in entries if entry.is_series]
    n_values = (total_volumes(runs) or 0) * n_regions + sum(run.censored or 0 for run in runs)
    return replace(person, matrices=matrices, load_runs=spool.keeping(person.load_runs, n_values))


def _present(
    entries: list[Entry], regions: Regions, headers: Mapping[str, list[str]]
) -> np.ndarray:
    """A mask of the regions in which all these entries have data."""
    present = np.ones(len(regions), bool)
    for entry in entries:
        names = headers[entry.header]
        flags = np.ones((1, len(names)))
        flags[0, entry.missing] = np.nan
        present &= regions.align(flags, names)[0] == 1
    return present


def _is_usable(same: list[Entry], volumes: int | None) -> bool:
    """A computed matrix stands for the person only if today's code made it from all their runs."""
    first = same[0]
    if first.options is None:
        return True
    measure = installed().measures.get(first.measure)
    is_whole = len(same) == 1 and first.volumes == volumes
    return is_whole and measure is not None and first.code == code_version(measure)


def total_volumes(entries: Iterable[Entry]) -> int | None:
    """The volumes that some runs kept; None if there are no runs."""
    return sum(entry.volumes or 0 for entry in entries) or None


def fc_volumes(entries: Iterable[Entry]) -> int | None:
    """The volumes behind the correlation matrices that were supplied; None if any are unknown."""
    runs = [entry for entry in entries if entry.measure == PEARSON and entry.options is None]
    return total_volumes(runs) if all(run.volumes for run in runs) else None


def _read_runs(root: Path, entries: list[Entry], regions: Regions, in_memory: Items) -> list[Run]:
    runs = []
    for entry in entries:
        item = in_memory.get(entry.path)
        runs.append(item.run if isinstance(item, Series) else read_run(root / entry.path, regions))
    return runs


def _read_measure(
    root: Path, id: str, entries: list[Entry], regions: Regions, in_memory: Items
) -> np.ndarray:
    """The one matrix of a measure or, for fMRI, the average of its runs."""

    def read(entry: Entry) -> np.ndarray:
        item = in_memory.get(entry.path)
        if isinstance(item, Matrix):
            return item.values.copy()
        return read_matrix(root / entry.path, regions)

    if len(entries) == 1:
        return read(entries[0])
    if entries[0].datatype == "dwi" or len(set(map(_version, entries))) > 1:
        _refuse_ambiguity(id, entries)
    matrices = np.array([read(entry) for entry in entries])
    measure = installed().measures.get(entries[0].measure)
    if measure and measure.average:
        return resolve(measure.average)(matrices)
    return matrices.mean(axis=0)


def _version(entry: Entry) -> str:
    return repr(sorted(pair for pair in entry.entities.items() if pair[0] not in _REPEATS))


def _refuse_ambiguity(id: str, entries: list[Entry]) -> NoReturn:
    first, second = entries[0].entities, entries[1].entities
    key = next(key for key in first | second if first.get(key) != second.get(key))
    query = "bold" if entries[0].datatype == "func" else "dwi"
    value = f'"{first[key]}"' if key in first else "null"
    raise BidsconnError(
        f"{id} has more than one candidate: {some(Path(entry.path).name for entry in entries)}",
        f'Choose with --bids-filter-file, such as {{"{query}": {{"{key}": {value}}}}}.',
        code=ExitCode.USAGE,
    )
