"""Builds a `Study` for each atlas, task and session of an output folder."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import TypeVar

from bidsconn.atlases.stored import table_path
from bidsconn.base.disk import digest, fingerprint
from bidsconn.base.entities import Selection
from bidsconn.base.errors import BidsconnError, ExitCode, Skip, UsageError
from bidsconn.files.phenotypes import Phenotypes
from bidsconn.files.where import keep_where
from bidsconn.model.choices import Choices
from bidsconn.model.roles import Roles
from bidsconn.model.screening import screened
from bidsconn.model.settings import Settings
from bidsconn.model.study import Study
from bidsconn.plugin.registry import installed
from bidsconn.runner.cache import Runner
from bidsconn.runner.cohort import Cohort
from bidsconn.runner.configure import part_of, require_sc, workers_of
from bidsconn.store.spool import Spool
from bidsconn.workflow.discovery import Datasets
from bidsconn.workflow.group.comparability import check_comparable, require_alike, usual_processing
from bidsconn.workflow.group.inventory import Inventory
from bidsconn.workflow.group.phenotypes import read_tables, table_of
from bidsconn.workflow.lenders import Lenders, with_network_column
from bidsconn.workflow.people import Members, Scope, by_scope, grouped, read_people
from bidsconn.workflow.selection import selection_of

log = logging.getLogger("bidsconn")

T = TypeVar("T")


@dataclass
class StoredStudy:
    """A study's runner, with what the group level must know of the files behind it.

    Attributes
    ----------
    members
        Each person's stored series and matrices, which results name as their sources.
    fingerprint
        Of all the data and choices that can change a result, but for an analysis's own options.
    """

    scope: Scope
    runner: Runner
    members: Members
    fingerprint: str

    @property
    def study(self) -> Study:
        return self.runner.study

    @cached_property
    def everyone(self) -> Cohort | None:
        """The cohort of an analysis that needs nothing; None if even that has no one."""
        try:
            return Cohort(self.runner)
        except Skip:
            return None


def load_studies(
    root: Path,
    datasets: Datasets,
    inventory: Inventory,
    settings: Settings,
    lenders: Lenders | None = None,
) -> list[StoredStudy]:
    """The studies, those with both FC and SC first, and the larger before the smaller.

    `lenders` complete their atlases, where that has not been done in the folder.
    """
    phenotypes = read_tables(datasets, inventory, settings)
    load = partial(_load, root, inventory, phenotypes, settings, lenders, Spool())
    scopes = _scopes(inventory, selection_of(settings))
    loaded = _try_each(
        (f"{scope} is left out", partial(load, scope, members)) for scope, members in scopes.items()
    )
    studies = [stored for stored in loaded if stored]
    if not studies:
        raise _nothing_matches(root, inventory)
    _try_each((f"{stored.scope} has no groups", stored.study.check_groups) for stored in studies)
    require_sc(settings, [stored.study for stored in studies])
    for sessions in grouped(studies, lambda stored: stored.scope._replace(ses="")).values():
        _link_sessions(sessions, inventory, settings)
    return sorted(studies, key=lambda stored: (not stored.study.weight, -len(stored.study.people)))


def _scopes(inventory: Inventory, selection: Selection) -> dict[Scope, Members]:
    """Who is in which study. People who have only SC join each study of their atlas and session."""
    scopes: dict[Scope, Members] = defaultdict(dict)
    only_sc: dict[Scope, Members] = defaultdict(dict)
    for id, entries in inventory.entries.items():
        for scope, own in by_scope(entries, inventory.scanned[id]).items():
            if own[0].datatype == "func":
                scopes[scope][id] = own
            elif selection.accepts("dwi", own[0].entities):
                only_sc[scope][id] = own
    with_fc = {scope.atlas for scope in scopes}
    scopes |= {scope: members for scope, members in only_sc.items() if scope.atlas not in with_fc}
    _merge_sessions(scopes)
    for (scope, members), (scan, scanned) in product(scopes.items(), only_sc.items()):
        if scan.atlas == scope.atlas and (scan.ses == scope.ses or "" in (scan.ses, scope.ses)):
            members |= scanned
    return {scope: dict(sorted(scopes[scope].items())) for scope in sorted(scopes)}


def _merge_sessions(scopes: dict[Scope, Members]) -> None:
    """Sessions split people only where someone has more than one."""
    for general, sessions in grouped(scopes, lambda scope: scope._replace(ses="")).items():
        ids = [id for scope in sessions for id in scopes[scope]]
        if len(sessions) > 1 and len(ids) == len(set(ids)):
            merged: Members = {}
            for scope in sessions:
                merged |= scopes.pop(scope)
            scopes[general] = merged


def _try_each(attempts: Iterable[tuple[str, Callable[[], T]]]) -> list[T]:
    """What suits no cohort is the user's mistake; what some lack only holds those back."""
    results, errors = [], []
    for title, attempt in attempts:
        try:
            results.append(attempt())
        except UsageError as error:
            errors.append((title, error))
    if errors and not results:
        raise errors[0][1]
    for title, cause in errors:
        log.warning("%s: %s", title, cause)
    return results


def _load(
    root: Path,
    inventory: Inventory,
    phenotypes: Phenotypes,
    settings: Settings,
    lenders: Lenders | None,
    spool: Spool,
    scope: Scope,
    members: Members,
) -> StoredStudy | None:
    """One study; None if no one is left in it."""
    table = table_of(phenotypes, members)
    left_out = _absent(inventory, members)
    if settings.where:
        kept = keep_where(table, settings.where, settings.accept)
        left_out |= dict.fromkeys(table.index[~kept], "does not meet --where")
    members = _without(members, left_out)
    doubts = check_comparable(root, members, inventory.steps, settings.accept)
    left_out |= {id: doubt.cause for id, doubt in doubts.items()}
    members = _without(members, left_out)
    if not members:
        return None

    table = table.loc[list(members)]
    atlas, people = read_people(root, members, spool=spool)
    atlas, warning = lenders.complete(atlas) if lenders else (atlas, "")
    if warning:
        log.warning("%s", warning)
    study = Study(
        atlas=with_network_column(atlas, settings.network_column),
        people=people,
        phenotypes=table,
        roles=part_of(settings, Roles),
        choices=part_of(settings, Choices),
        computable=installed().modalities,
        entities=scope.entities,
        left_out=left_out,
        accept=settings.accept,
        processing=usual_processing(members, inventory.steps),
    )
    workers = workers_of(settings)
    study = screened(study, workers)
    study.faults += [doubt.leaving_out(id) for id, doubt in doubts.items()]

    steps = {e.path: inventory.steps[e.path] for entries in members.values() for e in entries}
    made_from = fingerprint(
        {path: step.files[path] for path, step in steps.items()},
        [step.fingerprint for step in steps.values()],
        table.to_csv(),
        digest(table_path(root, scope.atlas)),
        *filter(None, [settings.network_column]),
        study.left_out,
        settings.accept,
        asdict(part_of(settings, Roles)),
        study.choices.describe(),
        settings.random_seed,
    )
    remaining = {person.id: members[person.id] for person in study.people}
    return StoredStudy(scope, Runner(study, workers), remaining, made_from)


def _absent(inventory: Inventory, members: Members) -> dict[str, str]:
    """The reason for each person who is known, and is not among a study's members."""
    reasons = dict.fromkeys(inventory.entries, "no data for this atlas, task and session")
    reasons |= {id: "; ".join(texts) for id, texts in inventory.dropped.items()}
    return {id: reason for id, reason in sorted(reasons.items()) if id not in members}


def _without(members: Members, ids: Collection[str]) -> Members:
    return {id: entries for id, entries in members.items() if id not in ids}


def _nothing_matches(root: Path, inventory: Inventory) -> BidsconnError:
    cause = "no participant's results match the selection"
    reasons = sorted({text for texts in inventory.dropped.values() for text in texts})
    if reasons:
        cause += f" ({'; '.join(reasons[:3])})"
    remedy = "Check the filters, --where and --exclude, and that the participant level succeeded."
    code = ExitCode.BAD_DATA if inventory.faults else ExitCode.NOTHING_MATCHED
    return BidsconnError(cause, remedy, path=root, code=code)


def _link_sessions(sessions: list[StoredStudy], inventory: Inventory, settings: Settings) -> None:
    """Let the studies of one atlas and task see one another, as an analysis may compare them."""
    if len(sessions) > 1:
        visits = {f"{id} ({s.scope})": own for s in sessions for id, own in s.members.items()}
        require_alike(visits, inventory.steps, settings.accept)
    fingerprints = [stored.fingerprint for stored in sessions]
    for stored in sessions:
        others = {other.scope.ses: other.runner for other in sessions if other is not stored}
        stored.runner.other_sessions = others
        stored.fingerprint = fingerprint(stored.fingerprint, fingerprints)
