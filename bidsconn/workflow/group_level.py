"""The group level: every analysis on every study, and one report."""

from __future__ import annotations

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bidsconn.derivatives.dataset import prepare
from bidsconn.derivatives.results import Destination, write_result
from bidsconn.derivatives.storage import fingerprint, locked, sweep, write_bytes, write_json
from bidsconn.entities import as_label, compose_name
from bidsconn.errors import BidsconnError, ExitCode, Skip, UsageError, exit_code, explain
from bidsconn.model.cohort import Cohort
from bidsconn.plugin.records import Analysis
from bidsconn.plugin.registry import installed
from bidsconn.report.section import Section
from bidsconn.settings import Settings
from bidsconn.workflow.discovery import find_datasets
from bidsconn.workflow.inventory import take_inventory
from bidsconn.workflow.logs import log_file
from bidsconn.workflow.studies import StoredStudy, load_studies
from bidsconn.workflow.versions import code_version

log = logging.getLogger("bidsconn")

# The report follows the course of a paper. Other analyses come after these.
_ORDER = ("coupling", "independence", "lasso", "inference", "cca", "communication", "deconvolution")


def run_level(bids_dir: Path, output: Path, settings: Settings) -> int:
    """Run the group level, and return its exit code."""
    registry, root = installed(), output.absolute()
    datasets = find_datasets(bids_dir, settings.datasets, output)
    if settings.label is not None and settings.label != (as_label(settings.label) or None):
        raise UsageError(f"--label cannot be '{settings.label}'", "Use letters and digits.")
    if not root.is_dir():
        remedy = "Run the participant level first, with this output folder."
        raise BidsconnError(
            "there is no such folder", remedy, path=output, code=ExitCode.MISSING_INPUT
        )
    name = "group" + (f"_desc-{settings.label}" if settings.label else "")
    inventory = take_inventory(root, datasets, settings)
    prepare(root, [])
    with locked(root, name), log_file(root, name):
        failures = [*registry.failures, *inventory.faults]
        for failure in failures:
            log.error("%s", failure)
        studies = load_studies(root, datasets, inventory, settings)
        page, codes = root / f"{name}.html", [int(failure.code) for failure in failures]
        page.unlink(missing_ok=True)  # a run that is killed must not leave the old findings up
        sweep(root, page.name, recursive=False)
        chapters = [(stored, _analyse(root, stored, settings)) for stored in studies]
        sections = [section for _, own in chapters for section in own]
        codes += [section.code for section in sections if section.status == "failed"]
        for asked in settings.analyses:
            if all(s.status == "skipped" for s in sections if s.name == asked):
                log.error("%s was asked for, and could not be run", asked)
                codes.append(Skip.code)
        if settings.no_reports:
            log.info("The results are in %s", output / "group")
        else:
            from bidsconn.workflow.group_report import group_report

            html, bibtex = group_report(root, chapters, inventory, settings, failures)
            write_bytes(page.with_suffix(".bib"), bibtex.encode())
            write_bytes(page, html.encode())
            log.info("The report is %s", output / page.name)
    return exit_code(codes)


def _analyse(root: Path, stored: StoredStudy, settings: Settings) -> list[Section]:
    """Run what was asked for. What was not is reported too, if its stored result still holds."""
    registry, study = installed(), stored.study
    entities = {**study.entities, "desc": settings.label or ""}
    title = compose_name(study.entities, "").rstrip("_")
    log.info("%s: %d in, %d left out", title, len(study.people), len(study.left_out))
    for id, reason in study.left_out.items():
        log.debug("%s is left out: %s", id, reason)
    version = code_version(*registry.analyses.values(), *registry.measures.values())
    mark, sections = fingerprint(stored.fingerprint, version), []
    for name in sorted(registry.analyses, key=lambda name: (*_ORDER, name).index(name)):
        to = Destination(root, root / "group" / name, entities, study.atlas)
        section = to.stored()
        drawn = section is not None and (section.figures is not None or settings.no_reports)
        is_current = section is not None and section.fingerprint == mark
        if name not in (settings.analyses or [name]):
            sections += [section] if section and is_current else []
            continue
        if section and is_current and drawn:
            log.info("  %s: up to date", name)
        else:
            section = _attempt(to, stored, registry.analyses[name], settings, mark)
        sections.append(section)
    study.cache.clear()
    return sections


def _attempt(
    to: Destination, stored: StoredStudy, analysis: Analysis, settings: Settings, mark: str
) -> Section:
    """Run and write one analysis. Whatever goes wrong costs only that analysis."""
    name = analysis.name
    try:
        to.clear()
        sweep(to.folder, to.index.name.removesuffix("report.json"))
        cohort = Cohort(stored.study, analysis.needs).selected_for(analysis)
        result, provenance = cohort.run(analysis), _provenance(stored, analysis, cohort)
        figures = not settings.no_reports
        section = write_result(to, name, result, cohort.regions, provenance, figures=figures)
        section.description, section.fingerprint = analysis.description, mark
        section.left_out, section.options = dict(cohort.left_out), provenance["Options"]
        section.regions_left_out = provenance["RegionsLeftOut"]
        write_json(to.index, section)
    except Skip as skip:
        log.info("  %s: skipped, as %s", name, skip)
        return Section(name, analysis.description, "skipped", str(skip))
    except (Exception, SystemExit) as error:
        failure = explain(error if isinstance(error, Exception) else RuntimeError("it exited"))
        log.error("%s failed: %s", name, failure, exc_info=True)
        return Section(name, analysis.description, "failed", str(failure), int(failure.code))
    log.info("  %s: done, on %d people and %d regions", name, len(cohort), len(cohort.regions))
    return section


def _provenance(stored: StoredStudy, analysis: Analysis, cohort: Cohort) -> dict[str, Any]:
    study, kept = stored.study, set(cohort.regions)
    return {
        "Options": {
            **study.choices.recorded(analysis, {}),
            **{
                k: v
                for k, v in study.choices.describe_options().items()
                if k in installed().measures
            },
            **study.choices.describe(),
            "sc_measure": study.sc_measure,
            **{key: value for key, value in asdict(study.roles).items() if value},
            "random_seed": study.context.seed,
        },
        "Plugin": study.choices.registry.provider(analysis),
        "Participants": cohort.ids,
        "LeftOut": dict(cohort.left_out),
        "RegionsLeftOut": [name for name in study.atlas.regions if name not in kept],
        "Sources": [f"bids::{entry.path}" for id in cohort.ids for entry in stored.members[id]],
    }
