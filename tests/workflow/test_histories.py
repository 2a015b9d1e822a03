"""Random histories of a study, held against a model of what it should contain.

After every event, the group level must give what a fresh run gives on the model's data, refusing
no one but people whose inputs changed since their last job. No stored series may vanish, and no
file of the user's may change. ``BIDSCONN_TEST_HISTORIES=N`` runs more histories.
"""

import json
import multiprocessing
import os
import random
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from bidsconn import Simulation
from bidsconn.cli import main

PEOPLE, EVENTS = [f"{n:02}" for n in range(1, 8)], 22
SIMULATION = Simulation(subjects=400, regions=10, volumes=40)
QUICK = ["--nprocs", "1", "--no-reports"]
GROUP = ["--analyses", "coupling", "--set", "coupling.permutations=19"]
OPTIONS = [
    [],
    ["--sc-transform", "rank"],
    ["--fc-measure", "partialcorrelation"],
    ["--random-seed", "3"],
    ["--sc-density", "0.5"],
]
KILLED = 9


def run(*words):
    return main([str(word) for word in words])


def run_killed(after, *words):
    """Run a command in a process that dies, with no cleaning up, at its nth change of a file."""

    def doomed():
        changes = count()

        def fatal(change):
            return lambda *a, **k: os._exit(KILLED) if next(changes) >= after else change(*a, **k)

        Path.replace, Path.unlink = fatal(Path.replace), fatal(Path.unlink)
        os._exit(run(*words))

    process = multiprocessing.get_context("fork").Process(target=doomed)
    process.start()
    process.join()
    assert process.exitcode in (0, 65, KILLED)
    return process.exitcode == KILLED


def import_words(folder, target, scans):
    """Save scans, as {(person, run or "sc"): version}, and give the command that imports them."""
    for (person, scan), version in scans.items():
        name = f"{person}.sc.npy" if scan == "sc" else f"{person}_{scan}.ts.npy"
        (folder / "raw").mkdir(parents=True, exist_ok=True)
        values = SIMULATION.sc(version) if scan == "sc" else SIMULATION.series(version)
        np.save(folder / "raw" / name, values)
    words = ["import", target, "--atlas", "A", "--nprocs", 1]
    if any(scan == "sc" for _, scan in scans):
        words += ["--sc", folder / "raw" / "{subject}.sc.npy"]
    if any(scan != "sc" for _, scan in scans):
        words += ["--timeseries", folder / "raw" / "{subject}_{run}.ts.npy"]
        words += ["--layout", "time-by-region"]
    return words


def contents(folder, pattern):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern)}


class History:
    """A study on disk, and the model: every scan that it has had, and who may be out of date."""

    def __init__(self, folder, seed):
        self.folder, self.rng, self.serial = folder, random.Random(seed), count()
        self.home, self.dataset, self.versions = folder / "study", "in", count()
        self.scans = {(p, scan): next(self.versions) for p in PEOPLE for scan in (1, "sc")}
        self.people, self.outdated = set(PEOPLE), set()
        self.options, self.subset, self.own_files, self.series = [], None, {}, set()
        self.fresh, self.replace, self.deleted = {}, [], False
        assert run(*import_words(self.home, self.input, self.scans)) == 0
        self.process()

    @property
    def input(self):
        return self.home / self.dataset

    @property
    def output(self):
        return self.home / "out"

    def someone(self):
        return self.rng.choice(sorted(self.people))

    def process(self, *people):
        labels = ["--participant-label", *people] if people else []
        measures = self.rng.choice([[], ["--measures", "partialcorrelation"]])
        words = [*QUICK, *labels, *measures, *self.replace]
        assert run(self.input, self.output, "participant", *words) == 0
        self.outdated -= set(people or PEOPLE)
        self.replace = self.replace if people else []

    def process_someone(self):
        self.process(self.someone())

    def import_a_scan(self):
        """Edit one, or add a run. The import may be killed, and is then run again."""
        scan = self.someone(), self.rng.choice([1, 2, 3, "sc"])
        self.scans[scan] = next(self.versions)
        shutil.rmtree(self.home / "raw")
        words = import_words(self.home, self.input, {scan: self.scans[scan]})
        self.outdated.add(scan[0])
        if self.rng.random() < 0.3:
            run_killed(self.rng.randrange(10), *words)
        assert run(*words) == 0

    def delete_a_source(self):
        self.process(*([] if self.replace else [self.someone()]))
        person = self.rng.choice(sorted(self.people - self.outdated))
        if sources := sorted(self.input.glob(f"sub-{person}/*/*.tsv")):
            self.rng.choice(sources).unlink()
            self.deleted = True

    def delete_a_person(self):
        if len(self.people) > 6:
            self.people.remove(person := self.someone())
            shutil.rmtree(self.input / f"sub-{person}")

    def copy_the_study(self):
        copy = self.folder / f"study{next(self.serial)}"
        self.home = shutil.copytree(self.home, copy, copy_function=shutil.copyfile)

    def correct_a_copy(self):
        """Go on with a copy of the input, and leave the old folder where it is."""
        if not self.deleted:
            old, self.dataset = self.input, f"in{next(self.serial)}"
            shutil.copytree(old, self.input)
            self.import_a_scan()
            self.replace = ["--replace"]

    def keep_own_files(self):
        beside = self.rng.choice(sorted(self.output.glob("[gs]*/*/*.tsv")))
        for name in (f"{beside.stem}.xlsx", f"{beside.stem}_v2.tsv", f".{beside.stem}.tmp"):
            beside.with_name(name).write_text(name)
            self.own_files[beside.with_name(name).relative_to(self.output)] = name.encode()

    def back_up_a_person(self):
        own = self.output / f"sub-{self.someone()}"
        backup = shutil.copytree(own, own.with_name(f"{own.name}bak{next(self.serial)}"))
        self.own_files |= contents(self.output, f"{backup.name}/*/*.*")

    def change_options(self):
        self.options = self.rng.choice(OPTIONS)

    def choose_a_subset(self):
        self.subset = None if self.subset else set(self.rng.sample(PEOPLE, 6))

    def kill_the_participant_level(self):
        self.import_a_scan()
        words = [self.input, self.output, "participant", *QUICK, *self.replace]
        if run_killed(self.rng.randrange(14), *words):
            self.outdated |= self.people if self.replace else set()
        else:
            self.outdated, self.replace = set(), []

    def kill_the_group_level(self):
        self.change_options()
        run_killed(self.rng.randrange(30), *self.group_words())
        assert list(self.output.glob("group/coupling/*_summary.json"))

    def group_words(self):
        subset = ["--participant-label", *sorted(self.subset)] if self.subset else []
        return [self.input, self.output, "group", *QUICK, *GROUP, *self.options, *subset]

    def expected(self, people):
        """The tables of a fresh run on these people's scans."""
        scans = {scan: version for scan, version in self.scans.items() if scan[0] in people}
        if (state := repr((scans, self.options))) not in self.fresh:
            new = self.folder / f"fresh{next(self.serial)}"
            assert run(*import_words(new, new / "in", scans)) == 0
            assert run(new / "in", new / "out", "participant", *QUICK) == 0
            assert run(new / "in", new / "out", "group", *QUICK, *GROUP, *self.options) == 0
            self.fresh[state] = contents(new / "out", "[gs]*/*/*.tsv")
        return self.fresh[state]

    def check(self):
        wanted = self.people & (self.subset or self.people)
        if len(wanted - self.outdated) < 4:
            self.process()
        code = run(*self.group_words())
        (path,) = self.output.glob("group/coupling/*_summary.json")
        analysed = {id.removeprefix("sub-") for id in json.loads(path.read_text())["Participants"]}
        assert wanted - self.outdated <= analysed <= wanted
        assert code == 65 or (code == 0 and analysed == wanted)
        assert code == 0 or self.outdated
        found = contents(self.output, "[gs]*/*/*.tsv")
        assert [name for name, own in self.expected(analysed).items() if found[name] != own] == []
        assert self.series <= found.keys()
        self.series = {name for name in found if name.name.endswith("_timeseries.tsv")}
        assert {
            name: (self.output / name).read_bytes() for name in self.own_files
        } == self.own_files


WEIGHTS = {
    History.import_a_scan: 3,
    History.process: 2,
    History.process_someone: 1,
    History.delete_a_source: 1,
    History.delete_a_person: 1,
    History.copy_the_study: 1,
    History.correct_a_copy: 1,
    History.keep_own_files: 2,
    History.back_up_a_person: 1,
    History.change_options: 1,
    History.choose_a_subset: 1,
    History.kill_the_participant_level: 2,
    History.kill_the_group_level: 1,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("BIDSCONN_TEST_HISTORIES", "4"))))
def test_results_are_those_of_a_fresh_run_or_are_refused(seed, tmp_path):
    history = History(tmp_path, seed)
    history.check()
    for event in history.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=EVENTS):
        print("event:", event.__name__)
        event(history)
        history.check()
    history.process()
    history.check()
