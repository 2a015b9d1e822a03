"""Gathers what a participant's report shows, and writes it if it is out of date."""

from __future__ import annotations

from contextlib import suppress

from bidsconn.configure import context_of, part_of
from bidsconn.derivatives.storage import fingerprint, read_json, write_bytes
from bidsconn.errors import BidsconnError
from bidsconn.model.choices import Choices
from bidsconn.report.section import Section
from bidsconn.workflow.deriving import participant_of, stored_entries
from bidsconn.workflow.job import Job
from bidsconn.workflow.people import by_scope


def update_report(job: Job) -> None:
    """Write ``sub-X.html``. Without reports, one that no longer matches the files is removed."""
    record, choices = job.record, part_of(job.settings, Choices)
    path = job.root / f"{record.id}.html"
    mark = fingerprint(record.steps, choices.describe(), job.settings.random_seed)
    if mark == record.report and path.exists():
        return
    path.unlink(missing_ok=True)
    if job.settings.no_reports:
        return
    from bidsconn.report.pages import participant_page
    from bidsconn.report.participant import overview

    overviews = []
    for scope, entries in by_scope(stored_entries(job), record.scanned).items():
        for needs in ({"fc", "sc"}, {"fc"}, {"sc"}):
            with suppress(BidsconnError):
                participant, shelf = participant_of(job, choices, entries, needs)
                context = context_of(job.settings)
                overviews.append(overview(participant, shelf.atlas, scope.entities, needs, context))
                break
    indexes = [
        p for step in record.steps.values() for p in step.files if p.endswith("_report.json")
    ]
    sections = [Section.from_json(read_json(job.root / index)) for index in indexes]
    write_bytes(path, participant_page(record, overviews, sections).encode())
    record.report = mark
    record.save(complete=True)
