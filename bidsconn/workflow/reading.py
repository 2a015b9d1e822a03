"""The first half of a participant's job: inputs to stored series and matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bidsconn.derivatives.atlas_files import read_atlas, write_atlas
from bidsconn.derivatives.record import Step
from bidsconn.derivatives.storage import digest, fingerprint
from bidsconn.errors import DataError, PluginError
from bidsconn.model.inputs import Matrix, Series
from bidsconn.model.regions import Regions
from bidsconn.model.symmetry import symmetrize
from bidsconn.plugin.records import Reader
from bidsconn.workflow.job import Job
from bidsconn.workflow.offers import Offer, Sources, best_offers, slot
from bidsconn.workflow.versions import code_version


def read_inputs(job: Job, sources: Sources) -> None:
    """Read what is out of date, and remove what earlier runs made of inputs that are gone."""
    offers = best_offers(job, sources)
    answering = {(offer.dataset.name, offer.input.datatype) for offer in offers}
    readers = {
        slot(offer.input.datatype, offer.input.entities, atlas): offer.reader.name
        for offer in offers
        for atlas in offer.atlases
    }

    def is_gone(key: str, step: Step) -> bool:
        if step.status == "failed":
            selected = sources.selection.accepts(step.datatype, step.entities, step.dataset)
            return selected and key not in job.touched
        own = slot(step.datatype, step.entities, step.entities.get("atlas", ""))
        superseded = step.reader is not None and readers.get(own, step.reader) != step.reader
        # A dataset that offers nothing may only be unmounted, so its results are kept.
        is_there = (step.dataset, step.datatype) in answering
        return superseded or (
            is_there and sources.datasets.lost(list(step.sources)[:1]) is not None
        )

    job.record.discard(is_gone)
    for offer in sorted(offers, key=lambda offer: offer.input.datatype != "func"):
        _read(job, sources, offer)


def _read(job: Job, sources: Sources, offer: Offer) -> None:
    datasets, given, main = sources.datasets, offer.input, offer.input.sources[0]
    # A link whose content was dropped to save space is taken to be unchanged.
    before = {uri: old for step in job.record.steps.values() for uri, old in step.sources.items()}
    located = {path: datasets.uri(path) for path in given.sources}
    digests = {path: digest(path) or before.get(uri or "", "") for path, uri in located.items()}
    uris = {uri: digests[path] for path, uri in located.items() if uri}
    version = code_version(offer.reader)
    mark = fingerprint(uris, list(digests.values()), dict(given.entities), given.options, version)
    by_atlas = {
        atlas: Step(
            main.name,
            mark,
            given.datatype,
            {**given.entities, "atlas": atlas},
            offer.reader.name,
            offer.dataset.name,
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
                    if not any(item.atlas is known.atlas for known in job.fresh.values()):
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
    # A matrix that had no names fits only by position, unless the label values are its positions.
    positions = Regions.numbered(len(names))
    unnamed = names == positions.names and set(stored.regions.indices) != set(positions.indices)
    values = stored.regions.align(item.values, None if unnamed else names, square=True)
    return replace(item, atlas=stored, values=values)
