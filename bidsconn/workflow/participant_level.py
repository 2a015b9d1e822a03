"""The participant level: each person's job runs alone, and may fail alone."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bidsconn.configure import context_of
from bidsconn.derivatives.dataset import prepare
from bidsconn.derivatives.record import Record
from bidsconn.derivatives.storage import locked, sweep
from bidsconn.errors import BidsconnError, ExitCode, UsageError, exit_code, explain, suggest
from bidsconn.model.choices import WEIGHTS
from bidsconn.model.inputs import WARNING, Dataset
from bidsconn.parallel import single_threaded
from bidsconn.plugin.records import Reader, resolve
from bidsconn.plugin.registry import installed
from bidsconn.settings import Settings
from bidsconn.workflow.deriving import derive
from bidsconn.workflow.discovery import Datasets, choose_participants, find_datasets, selection_of
from bidsconn.workflow.job import Job
from bidsconn.workflow.logs import log_file
from bidsconn.workflow.paths import with_absolute_paths
from bidsconn.workflow.reading import Sources, read_inputs

log = logging.getLogger("bidsconn")


@dataclass
class Outcome:
    """What the console is told of a job. `failures` maps each message to its exit code."""

    id: str
    state: str = "done"
    failures: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def run_level(bids_dir: Path, output: Path, settings: Settings) -> int:
    """Run the participant level, and return its exit code."""
    failures: list[BidsconnError] = list(installed().failures)
    for failure in failures:
        log.error("%s", failure)
    sources, labels = plan(bids_dir, output, settings, failures)
    prepare(output, sources.datasets)
    codes: list[int] = [failure.code for failure in failures]
    states: Counter[str] = Counter()
    seen: set[str] = set()
    job, workers = partial(run_job, sources, output.absolute()), context_of(settings).workers
    for outcome in workers.imap(job, labels, "Participants"):
        states[outcome.state] += 1
        codes += outcome.failures.values()
        for level, messages in (
            (logging.ERROR, outcome.failures),
            (logging.WARNING, outcome.warnings),
        ):
            for message in messages:
                # A message that many share is shown once; each one's log and report have it.
                log.log(logging.DEBUG if message in seen else level, "%s: %s", outcome.id, message)
                seen.add(message)
    if states["without inputs"] == len(labels):
        raise BidsconnError(
            "no input matches the selection",
            "Check --session-label, --task-id, --atlas and --bids-filter-file against the files.",
            path=bids_dir,
            code=ExitCode.NOTHING_MATCHED,
        )
    tally = ", ".join(f"{count} {state}" for state, count in sorted(states.items()) if count)
    log.info("Participants: %s. The results are in %s", tally, output)
    return exit_code(codes)


def plan(
    bids_dir: Path, output: Path, settings: Settings, failures: list[BidsconnError]
) -> tuple[Sources, list[str]]:
    """Check the settings, and find the sources and the participants' labels."""
    known = [*installed().measures, *WEIGHTS, "meanlength"]
    for name in settings.measures:
        if name not in known:
            raise UsageError(f"no measure is named '{name}'", suggest(name, known))
    if settings.denoise not in (Settings.denoise, "none"):
        from bidsconn.functional.strategies import load_strategy

        load_strategy(settings.denoise)
    settings = with_absolute_paths(settings)[0]
    datasets = find_datasets(bids_dir, settings.datasets, output)
    pairs = _recognised(datasets, failures)
    if not pairs:
        raise BidsconnError(
            f"no reader ({', '.join(installed().readers)}) recognises it or its derivatives",
            "Give the output of fMRIPrep, XCP-D or QSIRecon, or of 'bidsconn import'.",
            path=bids_dir,
            code=ExitCode.INVALID_DATASET,
        )
    roots = list(dict.fromkeys(dataset.root for dataset, _ in pairs))
    labels = choose_participants(roots, settings.participant_label)
    return Sources(datasets, pairs, selection_of(settings), settings), labels


def run_job(sources: Sources, root: Path, label: str) -> Outcome:
    """Bring one participant's outputs up to date."""
    outcome = Outcome(Record(root, label).id)
    try:
        with locked(root, outcome.id), log_file(root, outcome.id), single_threaded():
            job = Job(Record.read(root, label), sources.settings)
            try:
                _work(job, sources)
            except Exception:
                log.debug("the job stopped", exc_info=True)
                raise
    except Exception as error:
        failure = explain(error)
        return Outcome(outcome.id, "failed", {str(failure): failure.code})
    steps = [step for key, step in job.record.steps.items() if key in job.touched]
    outcome.failures = {step.message: step.code for step in steps if step.status == "failed"}
    for step in steps:
        left_out = [f"{step.title} is left out: {step.message}"] * (step.status == "excluded")
        marked = [note for note in step.notes if note.startswith(WARNING)]
        outcome.warnings += [note.removeprefix(WARNING) for note in marked] + left_out
    if outcome.failures:
        outcome.state = "failed"
    elif not job.worked:
        outcome.state = "up to date" if steps else "without inputs"
    return outcome


def _work(job: Job, sources: Sources) -> None:
    record = job.record
    if not record.complete:
        sweep(job.root / record.id)
        sweep(job.root, f"{record.id}.html", recursive=False)
    read_inputs(job, sources)
    if not (record.steps or record.path.exists()):
        return
    derive(job)
    if not record.complete:
        record.save(complete=True)
    from bidsconn.workflow.participant_report import update_report

    update_report(job)


def _recognised(datasets: Datasets, failures: list[BidsconnError]) -> list[tuple[Dataset, Reader]]:
    pairs = []
    for dataset in datasets:
        for reader in installed().readers.values():
            try:
                if resolve(reader.recognises)(dataset):
                    pairs.append((dataset, reader))
            except Exception as error:
                failures.append(explain(error))
                log.error("the reader '%s' failed: %s", reader.name, failures[-1])
    return pairs
