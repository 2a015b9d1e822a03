"""The first half of a participant's job: inputs to stored series and matrices."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bidsconn.atlases.resolve import atlas_names, resolve_atlases
from bidsconn.derivatives.atlas_files import read_atlas, write_atlas
from bidsconn.derivatives.record import Step
from bidsconn.derivatives.storage import digest, fingerprint
from bidsconn.entities import as_label
from bidsconn.errors import BidsconnError, DataError, PluginError
from bidsconn.model.inputs import Dataset, Input, Matrix, Request, Series
from bidsconn.model.regions import Atlas
from bidsconn.model.symmetry import symmetrize
from bidsconn.plugin.records import Reader, resolve
from bidsconn.selection import Selection
from bidsconn.settings import Settings
from bidsconn.workflow.discovery import Datasets
from bidsconn.workflow.job import Job
from bidsconn.workflow.versions import code_version


class _NoAtlas(BidsconnError):
    """There is no atlas to cut images with."""


@dataclass(frozen=True)
class Sources:
    """The input datasets, the readers that recognise them, and what the user wants of them."""

    datasets: Datasets
    pairs: Sequence[tuple[Dataset, Reader]]
    selection: Selection
    settings: Settings

    @cached_property
    def atlas_names(self) -> tuple[str, ...]:
        return tuple(atlas_names(self.settings.atlas))

    @cached_property
    def _atlases(self) -> list[Atlas]:
        from bidsconn.atlases.datasets import atlases_in

        held = [a for dataset, r in self.pairs if r.atlases for a in resolve(r.atlases)(dataset)]
        read = [dataset.root for dataset, reader in self.pairs if reader.atlases]
        held += [a for d in self.datasets if d.root not in read for a in atlases_in(d.root)]
        try:
            return resolve_atlases(self.settings.atlas, held)
        except BidsconnError as error:
            raise _NoAtlas(error.cause, error.remedy, path=error.path, code=error.code) from None

    def request(self, participant: str) -> Request:
        return Request(
            participant,
            self.selection,
            lambda: self._atlases,
            self.atlas_names,
            self.settings.denoise,
            figures=not self.settings.no_reports,
        )

    def wants(self, atlas: str) -> bool:
        wanted = {name.lower() for name in self.atlas_names}
        return not wanted or not atlas or as_label(atlas).lower() in wanted


@dataclass(frozen=True)
class _Offer:
    """An input, where it came from, and the atlases that are wanted of it."""

    dataset: Dataset
    reader: Reader
    input: Input
    atlases: tuple[str, ...]


def read_inputs(job: Job, sources: Sources) -> None:
    """Read what is out of date, and remove what earlier runs made of inputs that are gone."""
    offers = _best_offers(job, sources)
    readers = {
        _slot(offer.input.datatype, offer.input.entities, atlas): offer.reader.name
        for offer in offers
        for atlas in offer.atlases
    }

    def is_gone(key: str, step: Step) -> bool:
        path = sources.datasets.path(next(iter(step.sources))) if step.sources else None
        slot = _slot(step.datatype, step.entities, step.entities.get("atlas", ""))
        superseded = step.reader is not None and readers.get(slot, step.reader) != step.reader
        lost = path is not None and not os.path.lexists(path)
        return superseded or lost or (step.status == "failed" and key not in job.touched)

    job.record.discard(is_gone)
    for offer in sorted(offers, key=lambda offer: offer.input.datatype != "func"):
        _read(job, sources, offer)


def _slot(datatype: str, entities: Mapping[str, str], atlas: str) -> tuple[str | None, ...]:
    return datatype, entities.get("ses"), entities.get("task"), atlas


def _best_offers(job: Job, sources: Sources) -> list[_Offer]:
    """List inputs. Of the readers that offer one session, task and atlas, the highest is kept."""
    offers: list[_Offer] = []
    ranks: dict[object, int] = {}
    for dataset, reader in sorted(sources.pairs, key=lambda pair: -pair[1].priority):
        try:
            inputs = list(resolve(reader.inputs)(dataset, sources.request(job.record.label)))
        except Exception as error:
            if isinstance(error, _NoAtlas) and _has_series(offers, sources):
                continue  # images are only a fallback where ready-made series were found
            with job.attempt({f"list {dataset.name} {reader.name}": Step(dataset.name, "")}):
                raise
            continue
        for given in inputs:
            if sources.selection.accepts(given.datatype, given.entities):
                atlases = [
                    atlas
                    for atlas in filter(sources.wants, given.atlases or ("",))
                    if ranks.setdefault(
                        _slot(given.datatype, given.entities, atlas), reader.priority
                    )
                    == reader.priority
                ]
                offers += [_Offer(dataset, reader, given, tuple(atlases))] if atlases else []
    return _told_apart(offers)


def _has_series(offers: list[_Offer], sources: Sources) -> bool:
    series = [offer for offer in offers if offer.input.datatype == "func"]
    covered = {as_label(atlas).lower() for offer in series for atlas in offer.atlases}
    wanted = {name.lower() for name in sources.atlas_names}
    return bool(series) and wanted <= covered


def _told_apart(offers: list[_Offer]) -> list[_Offer]:
    """Where datasets offer the same thing, name each one's outputs ``desc-<dataset>``."""
    names = defaultdict(set)
    for offer in offers:
        for atlas in offer.atlases:
            names[_slot(offer.input.datatype, offer.input.entities, atlas)].add(offer.dataset.name)
    crowded = {slot[0] for slot, datasets in names.items() if len(datasets) > 1}

    def renamed(offer: _Offer) -> _Offer:
        desc = offer.dataset.name + offer.input.entities.get("desc", "")
        entities = {**offer.input.entities, "desc": desc}
        return replace(offer, input=replace(offer.input, entities=entities))

    return [renamed(offer) if offer.input.datatype in crowded else offer for offer in offers]


def _read(job: Job, sources: Sources, offer: _Offer) -> None:
    datasets, given, main = sources.datasets, offer.input, offer.input.sources[0]
    digests = {path: digest(path) for path in given.sources}
    uris = {uri: known for path, known in digests.items() if (uri := datasets.uri(path))}
    version = code_version(offer.reader)
    mark = fingerprint(uris, list(digests.values()), dict(given.entities), given.options, version)
    by_atlas = {
        atlas: Step(
            main.name,
            mark,
            given.datatype,
            {**given.entities, "atlas": atlas},
            offer.reader.name,
            options=dict(given.options),
            sources=uris,
            figures=None if job.settings.no_reports else {},
        )
        for atlas in offer.atlases
    }
    steps = {f"read {datasets.uri(main) or main.name} {a}": step for a, step in by_atlas.items()}
    if job.is_current(steps):
        return
    with job.attempt(steps):
        try:
            for item in given.load():
                step = by_atlas.get(item.atlas.name, by_atlas.get(""))
                if step and sources.wants(item.atlas.name):
                    item = _joined(job, _checked(item, offer.reader))
                    write_atlas(job.root, item.atlas)
                    job.store(step, item, list(uris))
        except DataError as error:
            error.path = error.path or main
            raise


def _checked(item: Series | Matrix, reader: Reader) -> Series | Matrix:
    """Hold every reader's items to the same terms."""
    size = len(item.atlas.regions)
    shape = item.run.values.shape if isinstance(item, Series) else item.values.shape
    if shape != (shape[0] if isinstance(item, Series) else size, size):
        cause = f"the reader '{reader.name}' gave the shape {shape} for {size} regions"
        raise PluginError(cause, "Report this to the plugin's author.")
    if isinstance(item, Series):
        return replace(item, run=item.run.cleaned())
    values, note = symmetrize(np.where(np.isinf(item.values), np.nan, item.values))
    return replace(item, values=values, notes=item.notes + ((note,) if note else ()))


def _joined(job: Job, item: Series | Matrix) -> Series | Matrix:
    """Put a matrix on the regions of this participant's series of the same atlas."""
    headers = {
        entry.header
        for step in job.record.steps.values()
        for entry in step.entries
        if step.reader and entry.datatype == "func" and entry.entities["atlas"] == item.atlas.name
    }
    names = item.atlas.regions.names
    if isinstance(item, Series) or not headers or fingerprint(names) in headers:
        return item
    stored = read_atlas(job.root, item.atlas.name)
    if 2 * len(set(names) & set(stored.regions)) > len(stored.regions):
        return item
    values = stored.regions.align(item.values, names, square=True)
    return replace(item, atlas=stored, values=values)
