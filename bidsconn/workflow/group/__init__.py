"""The group level: every analysis on every study, and one report.

The `inventory` says which stored data may be used. `studies` splits them by atlas, task and
session, with their `phenotypes` and a check of their `comparability`. Then come `analyses` and
`group_report`.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path

from bidsconn.base import progress
from bidsconn.base.entities import as_label
from bidsconn.base.errors import BidsconnError, DataError, ExitCode, Skip, UsageError, exit_code
from bidsconn.base.scratch import working_in
from bidsconn.model.settings import Settings
from bidsconn.plugin.registry import installed
from bidsconn.runner.cohort import Cohort
from bidsconn.store.dataset import log_file, prepare
from bidsconn.store.manifest import Manifest
from bidsconn.store.section import Section
from bidsconn.workflow.discovery import find_datasets
from bidsconn.workflow.group.analyses import GroupRun
from bidsconn.workflow.group.group_report import remove_outdated_report, write_answers, write_report
from bidsconn.workflow.group.inventory import take_inventory
from bidsconn.workflow.group.studies import StoredStudy, load_studies
from bidsconn.workflow.lenders import lenders_of_output, require_own_images
from bidsconn.workflow.unused_options import require_used_factors, unused_assignments

log = logging.getLogger("bidsconn")


def run_level(bids_dir: Path, output: Path, settings: Settings) -> int:
    """Run the group level, and return its exit code."""
    with progress.whole_run(), working_in(output.absolute()):
        return _run(bids_dir, output, settings)


def _run(bids_dir: Path, output: Path, settings: Settings) -> int:
    root = output.absolute()
    datasets = find_datasets(bids_dir, settings.datasets, output, follow_links=True)
    name = _name_of_run(settings.label)
    _require_output(bids_dir, output)
    settings, lenders = lenders_of_output(root, datasets, settings)
    inventory = take_inventory(root, datasets, settings)
    prepare(root, [])
    failures: list[BidsconnError] = []

    def report_errors(errors: Iterable[BidsconnError]) -> None:
        for error in errors:
            log.error("%s", error)
            failures.append(error)

    with Manifest.open(root, name) as manifest, log_file(root, name):
        report_errors([*installed().failures, *inventory.faults])
        for atlas in sorted({step.atlas for step in inventory.steps.values()}):
            if warning := lenders.complete_stored(root, atlas):
                log.warning("%s", warning)
        require_own_images(lenders, root)
        studies = load_studies(root, datasets, inventory, settings)
        report_errors(fault for stored in studies for fault in stored.study.faults)
        require_used_factors(settings)
        _require_someone(studies)
        codes = [int(failure.code) for failure in failures]

        run = GroupRun(manifest, settings, studies)
        run.analyse()
        sections = [section for own in run.sections.values() for section in own]
        codes += _codes_of_analyses(settings, sections)
        unused = unused_assignments(settings, sections)
        report_errors(unused)
        codes += [error.code for error in unused]

        write_answers(run, inventory)
        run.retire_outdated()
        if settings.no_reports:
            remove_outdated_report(run)
            log.info("The results are in %s", output / "group")
        else:
            write_report(run, inventory, failures)
            log.info("The report is %s", output / f"{name}.html")
        for sentence in manifest.spared:
            log.warning("%s", sentence)
    return exit_code(codes)


def _name_of_run(label: str | None) -> str:
    """The name of a run's manifest, log and report."""
    if label is None:
        return "group"
    if not label or label != as_label(label):
        raise UsageError(f"--label cannot be '{label}'", "Use letters and digits.")
    return f"group_desc-{label}"


def _require_output(bids_dir: Path, output: Path) -> None:
    if not output.is_dir():
        remedy = "Run the participant level first, with this output folder."
        raise BidsconnError(
            "there is no such folder", remedy, path=output, code=ExitCode.MISSING_INPUT
        )
    if output.resolve() == bids_dir.resolve():
        raise UsageError("the output folder is the input", "Give BIDS_DIR, then OUT.", path=output)


def _require_someone(studies: list[StoredStudy]) -> None:
    """Stop before anything is replaced if no analysis could have anyone."""
    if not any(stored.everyone for stored in studies):
        try:
            Cohort(studies[0].runner)
        except Skip as skip:
            remedy = skip.remedy or "Check the IDs and the columns of the phenotype tables."
            raise DataError(f"nothing can be analysed, as {skip.cause}", remedy) from None


def _codes_of_analyses(settings: Settings, sections: list[Section]) -> list[int]:
    """An exit code for each that failed, or that was asked for by name and always skipped."""
    codes = [section.code for section in sections if section.status == "failed"]
    for asked in settings.analyses:
        if all(section.status == "skipped" for section in sections if section.name == asked):
            log.error("%s was asked for, and could not be run", asked)
            codes.append(Skip.code)
    return codes
