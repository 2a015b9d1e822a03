"""Runs the analyses that are out of date, and decides when a result replaces an earlier one."""

from __future__ import annotations

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from bidsconn.base import progress
from bidsconn.base.disk import fingerprint, write_json
from bidsconn.base.errors import BidsconnError, Confounded, Skip, explain, some
from bidsconn.model.result import Finding
from bidsconn.model.settings import Settings
from bidsconn.plugin.records import Analysis
from bidsconn.plugin.registry import as_run, given_options, installed, trained_of
from bidsconn.runner.cohort import Cohort
from bidsconn.store.manifest import REPORT, Manifest
from bidsconn.store.models import is_model_file, model_digest
from bidsconn.store.results import Destination, write_result
from bidsconn.store.section import Section
from bidsconn.store.steps import Step
from bidsconn.store.versions import code_versions
from bidsconn.workflow.group.studies import StoredStudy
from bidsconn.workflow.people import Scope

log = logging.getLogger("bidsconn")


@dataclass
class GroupRun:
    """One run of the group level.

    Attributes
    ----------
    sections
        What each study's analyses gave, whether they ran now or earlier.
    current
        The keys of the steps that this run made, or found up to date.
    """

    manifest: Manifest
    settings: Settings
    studies: list[StoredStudy]
    sections: dict[Scope, list[Section]] = field(default_factory=dict)
    current: set[str] = field(default_factory=set)

    def analyse(self) -> None:
        """Run what was asked for. What was not is reported too, if its stored result holds."""
        analyses = sorted(installed().analyses.values(), key=lambda analysis: analysis.order)
        costs = {
            stored.runner.step_of(analysis.name): _cost(stored, analysis)
            for stored, analysis in product(self.studies, analyses)
            if self._is_asked(analysis) and not self._is_current(stored, analysis)
        }
        progress.plan(costs)
        for stored in self.studies:
            _log_people(stored)
            sections = [self._section(stored, analysis) for analysis in analyses]
            self.sections[stored.scope] = [section for section in sections if section]
            stored.runner.forget()

    def entities_of(self, stored: StoredStudy) -> dict[str, str]:
        """The entities of a study's files in this run."""
        return {**stored.scope.entities, "desc": self.settings.label or ""}

    def commit(self, key: str, step: Step, files: list[Path]) -> None:
        """Put a step and its staged files in place of the earlier ones."""
        self.manifest.add_files(step, files)
        self.manifest.commit({key: step})
        self.current.add(key)

    def retire_outdated(self) -> None:
        """Deal with the earlier results of these studies that no longer hold.

        Those of sessions that have since been merged or split are replaced. The rest are named.
        """
        steps = self.manifest.retired | self.manifest.steps
        made = [steps[key] for key in self.current]
        scopes = [stored.scope.entities for stored in self.studies]
        has_all_sessions = not self.settings.session_label
        regrouped, outdated = [], []
        for key, old in steps.items():
            if key in self.current or key == REPORT:
                continue
            heirs = [new for new in made if _model_files(new) or not _model_files(old)]
            is_remade = any(new.title == old.title and new.may_be_scan_of(old) for new in heirs)
            # This run would have analysed such a session, if it had anyone.
            is_covered = old.entities | {"ses": ""} in [scope | {"ses": ""} for scope in scopes]
            if old.entities in scopes:
                outdated.append(key)
            elif has_all_sessions and is_remade:
                regrouped.append(key)
            elif has_all_sessions and is_covered:
                outdated.append(key)
        if regrouped:
            self.manifest.commit({}, regrouped)
        if outdated:
            self.manifest.retire(outdated)
            log.warning(
                "Earlier results of %s are out of date, and are not in this run's answers. "
                "Their files stay until they are run again.",
                some(sorted({steps[key].title for key in outdated}), 20),
            )

    def _section(self, stored: StoredStudy, analysis: Analysis) -> Section | None:
        """The stored result if it holds, else a new one if the analysis was asked for."""
        key, is_asked = self._key(stored, analysis), self._is_asked(analysis)
        # Asked again since the plan: an earlier analysis may have rewritten a file that it reads.
        if self._is_current(stored, analysis):
            self.current.add(key)
            log.log(logging.INFO if is_asked else logging.DEBUG, "  %s: up to date", analysis.name)
            return Section.read(self.manifest.root / key)
        if not is_asked:
            return None
        to = self._destination(stored, analysis)
        section = _attempt(to, stored, analysis, figures=self._draws(analysis))
        if section.status == "done":
            self._commit_result(key, stored, section, to.written)
        return section

    def _is_asked(self, analysis: Analysis) -> bool:
        return not self.settings.analyses or analysis.name in self.settings.analyses

    def _draws(self, analysis: Analysis) -> bool:
        return self._is_asked(analysis) and not self.settings.no_reports

    def _destination(self, stored: StoredStudy, analysis: Analysis) -> Destination:
        staging = self.manifest.staging
        folder = staging / "group" / analysis.name
        return Destination(staging, folder, self.entities_of(stored), stored.study.atlas)

    def _key(self, stored: StoredStudy, analysis: Analysis) -> str:
        to = self._destination(stored, analysis)
        return to.relative(to.index)

    def _is_current(self, stored: StoredStudy, analysis: Analysis) -> bool:
        key = self._key(stored, analysis)
        steps = self.manifest.under(key)
        if not steps or not steps[0].fingerprint:
            return False
        made_from = _fingerprint(stored, steps[0].options["consulted"])
        return self.manifest.is_current(key, made_from, figures=self._draws(analysis))

    def _commit_result(
        self, key: str, stored: StoredStudy, section: Section, files: list[Path]
    ) -> None:
        consulted = sorted({section.name, *section.consulted})
        people = section.summary["n_participants"]
        old = self.manifest.steps.get(key)
        if old and old.options.get("people", 0) > people:
            log.warning(
                "%s on %d people replaces its result on %d. --label keeps runs side by side.",
                section.name,
                people,
                old.options["people"],
            )
        step = Step(
            title=section.name,
            fingerprint=_fingerprint(stored, consulted),
            entities=stored.scope.entities,
            options={"consulted": consulted, "people": people},
            figures=section.figures,
        )
        if trained_of(installed().analyses[section.name], stored.study.choices):
            # The model that is here stays: it may be the very one that was applied.
            for earlier in self.manifest.under(key):
                step.files |= _model_files(earlier)
        self.commit(key, step, files)


def stopped_finding(stop: Confounded) -> Finding:
    """What stands for a comparison that was stopped, so that its question is left unclear."""
    label = f"Connectivity and '{stop.column}'"
    return Finding(label, None, topic="phenotype", untestable=str(stop))


def _model_files(step: Step) -> dict[str, str]:
    return {path: known for path, known in step.files.items() if is_model_file(path)}


def _log_people(stored: StoredStudy) -> None:
    study = stored.study
    log.info("%s: %d in, %d left out", stored.scope, len(study.people), len(study.left_out))
    if stored.everyone:
        log.info("  %s", stored.everyone.adjustment.describe())
    for id, reason in study.left_out.items():
        log.debug("%s is left out: %s", id, reason)


def _cost(stored: StoredStudy, analysis: Analysis) -> float:
    """Its share of the run's time; none if the data will not allow it."""
    try:
        cohort = Cohort(stored.runner, set(analysis.needs) - {"phenotype"})
    except BidsconnError:
        return 0
    return analysis.cost * len(cohort) * len(cohort.regions) ** 2


def _attempt(to: Destination, stored: StoredStudy, analysis: Analysis, *, figures: bool) -> Section:
    """Run and write one analysis. Whatever goes wrong costs only that analysis."""
    name = analysis.name
    start = time.process_time()
    try:
        with progress.step(stored.runner.step_of(name), name):
            section = _run(to, stored, analysis, figures=figures)
    except Skip as skip:
        log.info("  %s: skipped, as %s", name, skip)
        section = Section(name, analysis.description, "skipped", str(skip))
        if isinstance(skip, Confounded):
            section.findings = [stopped_finding(skip)]
            section.tested = skip.column
        return section
    except (Exception, SystemExit) as error:
        failure = explain(error if isinstance(error, Exception) else RuntimeError("it exited"))
        log.error("%s failed: %s", name, failure, exc_info=True)
        return Section(name, analysis.description, "failed", str(failure), int(failure.code))
    log.debug("%s took %.1f s of this process's time", name, time.process_time() - start)
    sizes = section.summary["n_participants"], section.summary["n_regions"]
    log.info("  %s: done, on %d people and %d regions", name, *sizes)
    return section


def _run(to: Destination, stored: StoredStudy, analysis: Analysis, *, figures: bool) -> Section:
    stored.runner.consulted.clear()
    needs = () if analysis.choose_needs else as_run(analysis, stored.study.choices).needs
    result = Cohort(stored.runner, needs).run(analysis)
    assert result.provenance
    sidecar, regions = result.provenance.sidecar, result.provenance.regions
    sources = [entry.uri for id in sidecar["Participants"] for entry in stored.members[id]]
    provenance = {**sidecar, "Sources": sources}
    section = write_result(to, analysis.name, result, regions, provenance, figures=figures)
    section.title, section.description = analysis.title, analysis.description
    section.consulted = sorted(set(stored.runner.consulted))
    section.options = sidecar["Options"]
    section.left_out = sidecar["LeftOut"]
    section.regions_left_out = sidecar["RegionsLeftOut"]
    to.written.append(write_json(to.index, section))
    return section


def _fingerprint(stored: StoredStudy, consulted: Collection[str]) -> str:
    """Of the data, and of the options and code of the measures and of the analyses consulted."""
    registry = installed()
    analyses = [record for name, record in registry.analyses.items() if name in consulted]
    options = given_options(stored.study.choices)
    used = {name: own for name, own in options.items() if name in (*consulted, *registry.measures)}
    versions = code_versions(*analyses, *registry.measures.values())
    places = {record.name: trained_of(record, stored.study.choices) for record in analyses}
    models = [model_digest(place, name) for name, place in places.items() if place]
    return fingerprint(stored.fingerprint, used, versions, *models)
