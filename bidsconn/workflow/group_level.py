"""The group level: every analysis on every study, and one report."""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from bidsconn.derivatives.dataset import prepare
from bidsconn.derivatives.results import Destination, write_result
from bidsconn.derivatives.storage import fingerprint, locked, sweep, write_bytes, write_json
from bidsconn.entities import as_label, compose_name, parse_name
from bidsconn.errors import (
    BidsconnError,
    Confounded,
    ExitCode,
    Skip,
    UsageError,
    exit_code,
    explain,
)
from bidsconn.model.adjustment import Adjustment
from bidsconn.model.cohort import Cohort
from bidsconn.model.result import Result
from bidsconn.plugin.records import Analysis
from bidsconn.plugin.registry import installed
from bidsconn.report.section import Section
from bidsconn.settings import Settings
from bidsconn.workflow.discovery import find_datasets
from bidsconn.workflow.effects import idle_assignments, require_used_factors
from bidsconn.workflow.group_answers import publish, stopped_finding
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
    datasets = find_datasets(bids_dir, settings.datasets, output, follow_links=True)
    if settings.label is not None and settings.label != (as_label(settings.label) or None):
        raise UsageError(f"--label cannot be '{settings.label}'", "Use letters and digits.")
    if not root.is_dir():
        remedy = "Run the participant level first, with this output folder."
        raise BidsconnError(
            "there is no such folder", remedy, path=output, code=ExitCode.MISSING_INPUT
        )
    name = "group" + (f"_desc-{settings.label}" if settings.label else "")
    if root.resolve() == bids_dir.resolve():
        raise UsageError("the output folder is the input", "Give BIDS_DIR, then OUT.", path=output)
    inventory = take_inventory(root, datasets, settings)
    prepare(root, [])
    with locked(root, name), log_file(root, name):
        failures = [*registry.failures, *inventory.faults]
        for failure in failures:
            log.error("%s", failure)
        studies = load_studies(root, datasets, inventory, settings)
        require_used_factors(settings)
        page, codes = root / f"{name}.html", [int(failure.code) for failure in failures]
        page.unlink(missing_ok=True)  # a run that is killed must not leave the old findings up
        sweep(root, page.name, recursive=False)
        _clear_answers(root, studies, settings)
        if not settings.session_label:
            _clear_other_sessions(root, studies, settings)
        chapters = [(stored, _analyse(root, stored, settings)) for stored in studies]
        sections = [section for _, own in chapters for section in own]
        codes += [section.code for section in sections if section.status == "failed"]
        for asked in settings.analyses:
            if all(s.status == "skipped" for s in sections if s.name == asked):
                log.error("%s was asked for, and could not be run", asked)
                codes.append(Skip.code)
        for idle in idle_assignments(settings, sections):
            log.error("%s", idle)
            failures.append(idle)
            codes.append(idle.code)
        for stored, own in chapters:
            log.info("Answers for %s:", stored.scope)
            publish(_answers_path(root, stored.study.entities, settings), stored.study, own)
        if settings.no_reports:
            log.info("The results are in %s", output / "group")
        else:
            from bidsconn.workflow.group_report import group_report

            html, bibtex = group_report(root, chapters, inventory, settings, failures)
            write_bytes(page.with_suffix(".bib"), bibtex.encode())
            write_bytes(page, html.encode())
            log.info("The report is %s", output / page.name)
    return exit_code(codes)


def _destination(root: Path, name: str, stored: StoredStudy, settings: Settings) -> Destination:
    entities = {**stored.study.entities, "desc": settings.label or ""}
    return Destination(root, root / "group" / name, entities, stored.study.atlas)


def _answers_path(root: Path, entities: Mapping[str, str], settings: Settings) -> Path:
    return root / "group" / compose_name({**entities, "desc": settings.label}, "answers", ".json")


def _clear_answers(root: Path, studies: list[StoredStudy], settings: Settings) -> None:
    """Remove the answers that this run replaces: of every session, unless it selects some."""
    written = list((root / "group").glob("*_answers.json"))
    for stored, path in product(studies, written):
        session = stored.scope.ses if settings.session_label else parse_name(path)[0].get("ses", "")
        if path == _answers_path(root, {**stored.study.entities, "ses": session}, settings):
            path.unlink(missing_ok=True)
            sweep(path.parent, path.name, recursive=False)


def _clear_other_sessions(root: Path, studies: list[StoredStudy], settings: Settings) -> None:
    """Remove the results of a session that is no longer a cohort, as this run replaces them."""
    for stored, name in product(studies, settings.analyses or installed().analyses):
        to = _destination(root, name, stored, settings)
        alike = [s.scope for s in studies if s.scope._replace(ses=stored.scope.ses) == stored.scope]
        written = {parse_name(path)[0].get("ses", "") for path in to.folder.glob("*_summary.json")}
        for session in written - {scope.ses for scope in alike}:
            replace(to, entities={**to.entities, "ses": session}).clear()


def _fingerprint(stored: StoredStudy, consulted: Collection[str]) -> str:
    """Of the data, and of the options and code of the measures and of the analyses consulted."""
    registry = installed()
    analyses = [record for name, record in registry.analyses.items() if name in consulted]
    options = stored.study.choices.describe_options()
    used = {
        name: values for name, values in options.items() if name in (*consulted, *registry.measures)
    }
    return fingerprint(
        stored.fingerprint, used, code_version(*analyses, *registry.measures.values())
    )


def _analyse(root: Path, stored: StoredStudy, settings: Settings) -> list[Section]:
    """Run what was asked for. What was not is reported too, if its stored result still holds."""
    analyses, study, sections = installed().analyses, stored.study, []
    log.info("%s: %d in, %d left out", stored.scope, len(study.people), len(study.left_out))
    if stored.everyone:
        log.info("  %s", stored.everyone.adjustment.describe())
    for id, reason in study.left_out.items():
        log.debug("%s is left out: %s", id, reason)
    for name in sorted(analyses, key=lambda name: (*_ORDER, name).index(name)):
        to = _destination(root, name, stored, settings)
        section = to.stored()
        if section and section.fingerprint != _fingerprint(stored, section.consulted):
            section = None
        if name in (settings.analyses or analyses):
            if section and (section.figures is not None or settings.no_reports):
                log.info("  %s: up to date", name)
            else:
                section = _attempt(to, stored, analyses[name], figures=not settings.no_reports)
        sections += [section] if section else []
    study.cache.clear()
    return sections


def _attempt(to: Destination, stored: StoredStudy, analysis: Analysis, *, figures: bool) -> Section:
    """Run and write one analysis. Whatever goes wrong costs only that analysis."""
    name, start = analysis.name, time.process_time()
    try:
        to.clear()
        sweep(to.folder, to.index.name.removesuffix("report.json"))
        stored.study.consulted.clear()
        cohort = Cohort(stored.study, analysis.needs).selected_for(analysis)
        result = cohort.run(analysis)
        provenance = _provenance(stored, analysis, cohort, result)
        section = write_result(to, name, result, cohort.regions, provenance, figures=figures)
        section.description, section.consulted = (
            analysis.description,
            sorted({*stored.study.consulted}),
        )
        section.fingerprint = _fingerprint(stored, section.consulted)
        section.left_out, section.options = provenance["LeftOut"], provenance["Options"]
        section.regions_left_out = provenance["RegionsLeftOut"]
        write_json(to.index, section)
    except Skip as skip:
        log.info("  %s: skipped, as %s", name, skip)
        section = Section(name, analysis.description, "skipped", str(skip))
        if isinstance(skip, Confounded):
            section.findings, section.tested = [stopped_finding(skip)], skip.column
        return section
    except (Exception, SystemExit) as error:
        failure = explain(error if isinstance(error, Exception) else RuntimeError("it exited"))
        log.error("%s failed: %s", name, failure, exc_info=True)
        return Section(name, analysis.description, "failed", str(failure), int(failure.code))
    log.debug("%s took %.1f s of this process's time", name, time.process_time() - start)
    sizes = result.summary["n_participants"], result.summary["n_regions"]
    log.info("  %s: done, on %d people and %d regions", name, *sizes)
    return section


def _provenance(
    stored: StoredStudy, analysis: Analysis, cohort: Cohort, result: Result
) -> dict[str, Any]:
    study, kept = stored.study, set(cohort.regions)
    left_out = dict(result.left_out or {})
    ids = [id for id in cohort.ids if id not in left_out]
    used = result.adjustment or Adjustment(None, cohort.phenotypes)
    roles = asdict(study.roles) | used.recorded()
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
            **{key: value for key, value in roles.items() if value},
            "random_seed": study.context.seed,
        },
        "Plugin": study.choices.registry.provider(analysis),
        "Participants": ids,
        "LeftOut": left_out,
        "RegionsLeftOut": [name for name in study.atlas.regions if name not in kept],
        "Sources": [f"bids::{entry.path}" for id in ids for entry in stored.members[id]],
    }
