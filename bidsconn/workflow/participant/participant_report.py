"""Gathers what a participant's report shows, and writes it if it is out of date."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from bidsconn.base.disk import fingerprint, write_bytes
from bidsconn.base.errors import BidsconnError
from bidsconn.model.choices import Choices
from bidsconn.plugin.records import resolve
from bidsconn.plugin.registry import installed
from bidsconn.runner.configure import context_of, part_of
from bidsconn.store.manifest import REPORT
from bidsconn.store.section import Section
from bidsconn.store.steps import Entry, Step
from bidsconn.store.versions import report_version
from bidsconn.workflow.participant.deriving import participant_of
from bidsconn.workflow.participant.job import Job
from bidsconn.workflow.people import Scope, by_scope

if TYPE_CHECKING:
    from bidsconn.report.overview import Overview


def update_report(job: Job) -> None:
    """Write ``sub-X.html``. Without reports, one of results that have been replaced is removed."""
    manifest = job.manifest
    steps = {key: step for key, step in manifest.steps.items() if key != REPORT}
    shown = fingerprint({key: (s.fingerprint, s.status, s.files) for key, s in steps.items()})
    if job.settings.no_reports:
        page = manifest.steps.get(REPORT)
        if page and (job.has_worked or page.options.get("shows", shown) != shown):
            manifest.commit({}, [REPORT])
        return
    choices = part_of(job.settings, Choices)
    made_from = fingerprint(shown, choices.describe(), job.settings.random_seed, report_version())
    if manifest.is_current(REPORT, made_from):
        return
    from bidsconn.report.pages import participant_page

    overviews = list(_overviews(job, choices))
    files = [path for step in steps.values() for path in step.files]
    sections = [Section.read(job.root / path) for path in files if path.endswith("_report.json")]
    html = participant_page(replace(manifest, steps=steps), overviews, sections)
    page = Step(REPORT, made_from, options={"shows": shown})
    manifest.add_files(page, [write_bytes(manifest.staging / f"{manifest.id}.html", html.encode())])
    manifest.commit({REPORT: page})


def _overviews(job: Job, choices: Choices) -> Iterator[Overview]:
    """For each atlas, task and session: both FC and SC, or else whichever can be had."""
    for scope, entries in by_scope(job.manifest.entries, job.manifest.scanned).items():
        for needs in (("fc", "sc"), ("fc",), ("sc",)):
            with suppress(BidsconnError):
                yield _overview(job, choices, scope, entries, needs)
                break


def _overview(
    job: Job, choices: Choices, scope: Scope, entries: list[Entry], needs: Sequence[str]
) -> Overview:
    from bidsconn.report.overview import Overview, pictures

    participant, atlas = participant_of(job, choices, entries, needs)
    matrices = {need: participant.fc if need == "fc" else participant.sc for need in needs}
    findings = []
    if len(matrices) == 2:
        sc, fc = matrices["sc"], matrices["fc"]
        context = context_of(job.settings)
        analyses = installed().analyses.values()
        tests = [resolve(analysis.overview) for analysis in analyses if analysis.overview]
        findings = [test(sc, fc, participant.regions, context) for test in tests]
    measures = {"fc": participant.fc_measure, "sc": participant.sc_measure or ""}
    return Overview(
        entities=scope.entities,
        n_regions=len(atlas.regions),
        missing=sorted(set(atlas.regions) - set(participant.regions)),
        findings=[finding for finding in findings if finding],
        pictures=list(pictures(participant.regions, matrices, measures)),
    )
