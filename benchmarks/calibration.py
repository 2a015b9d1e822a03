"""False-positive rates on null cohorts, and power as an effect grows, for any installed analysis.

    python -m benchmarks.calibration [NAME ...] [--scenarios PATTERN ...] [--results FILE] [--power]

With --results, each outcome is appended to that file, and what the file holds is not run again.
With --large, the same small cohorts get the forms and the stopping rules of large ones.
It exits with 1 if a rate is over its limit.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

import pandas as pd

from benchmarks.nulls import EFFECTS, NULLS, PARTS, REPORT, analyses
from bidsconn import Finding
from bidsconn.base.parallel import Workers, allocated_cores
from bidsconn.cli.parser import with_assignments
from bidsconn.report.answers import answers, claims_in_report
from bidsconn.testing.calibration import Shown, Tally, preset, tally, trial

FIRST_SEED = 1_000_000  # far from the seeds that the methods were developed and tested on
LIMIT_OVERALL, LIMIT_EACH, LIMIT_CLAIMS = 0.065, 0.09, 0.20
VERDICT, CLAIM = "verdict", "first screen"
COUNTS = ["scenario", "analysis", "test", "cohorts", "found"]
# What --large lowers. Cohorts of 25 to 48 people then have two subcohorts.
THRESHOLDS = {
    "bidsconn.stats.matching.SUBCOHORT_PEOPLE": 24,
    "bidsconn.stats.permutation.FIRST_WORK": 0,
    "bidsconn.stats.learning.kernels.LARGE_COHORT": 0,
    "bidsconn.stats.learning.crossvalidation.MANY_PEOPLE": 0,
    "bidsconn.stats.learning.gathering.COSTLY_TANGENT": 0,
    "bidsconn_plugins.association.resampling.LEAST_TO_STOP": 0,
    "bidsconn_plugins.cca.validation.FEW_VALUES": 0,
    "bidsconn_plugins.translation.reduction.MOST_EXACT": 0,
    "bidsconn_plugins.translation.reduction.PRINCIPAL_COMPONENTS": 12,
    "bidsconn_plugins.translation.validation.SET_SIZE": 4,
}
ENOUGH_TO_STOP = 199  # permutations: tests first look at their draws after 100


class Outcomes:
    """One record per scenario, seed and analysis, as lines of JSON. The last of a kind counts."""

    def __init__(self, path=None):
        self._path, self._records = path, {}
        text = path.read_text() if path and path.exists() else ""
        complete = text[: text.rfind("\n") + 1]
        if complete != text:  # a run was stopped as it wrote
            path.write_text(complete)
        self._index(json.loads(line) for line in complete.splitlines())

    def add(self, records):
        lines = [json.dumps(record, default=lambda value: value.item()) for record in records]
        if self._path:
            with self._path.open("a") as file:
                file.write("".join(f"{line}\n" for line in lines))
        self._index(map(json.loads, lines))

    def get(self, scenario, seed, name):
        return self._records.get((scenario, seed, name))

    def _index(self, records):
        self._records |= {(r["scenario"], r["seed"], r["analysis"]): r for r in records}


def seeds_of(title, first, cohorts):
    """A scenario's own seeds: scenarios that shared their draws would repeat each other's luck."""
    start = first + crc32(title.encode()) % 10**8 * 10
    return range(start, start + cohorts)


@contextmanager
def lowered_thresholds():
    """Treat small cohorts as large, in this process and those that it forks."""
    with ExitStack() as stack:
        for name, value in THRESHOLDS.items():
            stack.enter_context(patch(name, value))
        yield


def measure(title, plan, names, seeds, outcomes, *, workers, assigned=None, redo=False):
    """Run those of the named analyses that the plan has, wherever `outcomes` lacks them."""
    records = analyses()
    options = {
        name: plan.options_for(record) | (assigned or {}).get(name, {})
        for name, record in records.items()
    }

    def is_due(seed, name):
        stored = outcomes.get(title, seed, name)
        return redo or not stored or stored["options"] != repr(options[name])

    def run(seed):
        start = time.process_time()
        cohort, found = preset(plan.scenario.make(seed), options), []
        for name in due[seed]:
            shown = trial(cohort, records[name], options[name])
            record = {"scenario": title, "seed": seed, "analysis": name}
            record |= {"options": repr(options[name]), "shown": shown and asdict(shown)}
            found.append(record | {"seconds": time.process_time() - start})
            start = time.process_time()
        return found

    due = {seed: [n for n in names if plan.runs(n) and is_due(seed, n)] for seed in seeds}
    pending = [seed for seed in seeds if due[seed]]
    if pending:
        outcomes.add(run(pending[0]))  # workers then inherit the compiled code
        for found in workers.imap(run, pending[1:], title):
            outcomes.add(found)


def count(title, plan, names, seeds, outcomes):
    """Rows of `COUNTS`: the named analyses' tests, and the verdicts of all that is stored."""
    results, findings = defaultdict(list), defaultdict(dict)
    records = {name: record for name, record in analyses().items() if plan.runs(name)}
    for seed in seeds:
        stored = {name: outcomes.get(title, seed, name) for name in records}
        for name, record in stored.items():
            if record and record["shown"]:
                own = [Finding(**finding) for finding in record["shown"]["findings"]]
                results[name].append(Shown(record["shown"]["tests"], own))
                if name != REPORT.name and all(stored.values()):
                    findings[seed][name] = own
    tallies = {
        (name, test): one
        for name in names
        if name in records
        for test, one in tally(records[name], plan.scenario, results[name]).items()
    }
    tallies |= _verdicts(plan, findings.values())
    return [(title, *key, one.cohorts, one.found) for key, one in tallies.items()]


def _verdicts(plan, runs):
    """How often a whole run says yes to each question, and how often it claims anything."""
    tallies = defaultdict(Tally)
    for findings in runs if plan.has_verdicts else ():
        for topic, answer in answers(findings).items():
            if answer.verdict != "untested":
                tallies[VERDICT, topic] += Tally(1, int(answer.verdict == "yes"))
        if plan.names is None:
            tallies[CLAIM, "any claim"] += Tally(1, int(bool(claims_in_report(findings))))
    return tallies


def per_test(counts):
    """Each test's rate over all scenarios, and its worst scenario."""
    groups = counts.groupby(["analysis", "test"], sort=False)
    worst, totals = counts.loc[groups["rate"].idxmax()], groups[["cohorts", "found"]].sum()
    table = worst.set_index(["analysis", "test"])[["scenario", "rate"]]
    table.columns = ["worst scenario", "its rate"]
    table.insert(0, "overall", totals["found"] / totals["cohorts"])
    return table.assign(cohorts=totals["cohorts"]).sort_index(level=0, sort_remaining=False)


def per_scenario(counts):
    """Each scenario's highest rate, and the test that has it."""
    worst = counts.loc[counts.groupby("scenario", sort=False)["rate"].idxmax()]
    return worst.set_index("scenario")[["rate", "analysis", "test", "cohorts"]]


def seconds(names, seeds, outcomes):
    """Median CPU-seconds per cohort. A scenario's first analysis pays for making the cohort."""
    found = (
        outcomes.get(title, seed, n) for title in seeds for seed in seeds[title] for n in names
    )
    times = pd.DataFrame(filter(None, found))
    table = times.pivot_table("seconds", "scenario", "analysis", "median", sort=False)
    table.loc["all"] = table.sum()
    return table.assign(all=table.sum(axis=1))


def show(table):
    """Print a Markdown table."""

    def text(value):
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:.3f}"
        return str(value).replace("|", "\\|")

    table = table.reset_index()
    print("\n| " + " | ".join(table.columns) + " |\n" + "|---" * len(table.columns) + "|")
    for row in table.itertuples(index=False):
        print("| " + " | ".join(map(text, row)) + " |")


def spread(counts, rows, columns):
    return counts.pivot_table("rate", rows, columns, sort=False)


def report(counts):
    """Print the tables of null cohorts, and return whether every rate is within its limit."""
    is_test = ~counts["analysis"].isin([VERDICT, CLAIM])
    show(per_test(counts[is_test]))
    show(per_scenario(counts[is_test]))
    if not is_test.all():
        show(spread(counts[~is_test], "scenario", "test"))
    is_claim = counts["analysis"] == CLAIM
    rates = per_test(counts[~is_claim])
    over = rates[(rates["overall"] > LIMIT_OVERALL) | (rates["its rate"] > LIMIT_EACH)]
    claims = counts.loc[is_claim & (counts["rate"] > LIMIT_CLAIMS), "scenario"]
    faults = [" ".join(key) for key in over.index] + [f"{CLAIM} in {name}" for name in claims]
    print(f"\nOver their limits: {'; '.join(faults) or 'none'}.")
    return not faults


def parse(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(analyses()))
    parser.add_argument("--scenarios", nargs="+", metavar="PATTERN", help="such as 'btc*'")
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--results", type=Path, metavar="FILE", help="keep outcomes, and resume")
    parser.add_argument("--redo", action="store_true", help="run again what the file holds")
    parser.add_argument("--power", action="store_true", help="plant effects")
    parser.add_argument("--large", action="store_true", help="use the forms for large cohorts")
    parser.add_argument("--times", action="store_true", help="also print CPU-seconds per cohort")
    parser.add_argument("--nprocs", type=int, default=allocated_cores())
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME.OPTION=VALUE")
    arguments = parser.parse_args(words)
    known = EFFECTS if arguments.power else NULLS | PARTS
    patterns = arguments.scenarios or [title for title in known if title not in PARTS]
    for pattern in patterns:
        if not any(fnmatch(title, pattern) for title in known):
            parser.error(f"no scenario matches '{pattern}'; they are: {'; '.join(known)}")
    arguments.set = with_assignments({}, arguments.set)
    for name in {*arguments.names, *arguments.set} - set(analyses()):
        parser.error(f"no analysis is named '{name}'")
    return arguments, {
        title: plan
        for title, plan in known.items()
        if any(fnmatch(title, pattern) for pattern in patterns)
    }


def main(words=None):
    arguments, plans = parse(words)
    seeds = {title: seeds_of(title, arguments.first_seed, arguments.cohorts) for title in plans}
    if arguments.large:  # under titles of their own, so that one file can hold both forms
        seeds = {f"{title}, as large": own for title, own in seeds.items()}
        plans = {
            title: replace(plan, permutations=max(plan.permutations, ENOUGH_TO_STOP))
            for title, plan in zip(seeds, plans.values(), strict=True)
        }
    outcomes, rows = Outcomes(arguments.results), []
    how = {"workers": Workers(arguments.nprocs), "assigned": arguments.set, "redo": arguments.redo}
    for title, plan in plans.items():
        with lowered_thresholds() if arguments.large else nullcontext():
            measure(title, plan, arguments.names, seeds[title], outcomes, **how)
        rows += count(title, plan, arguments.names, seeds[title], outcomes)
    if not rows:
        raise SystemExit("These analyses gave no test in these scenarios.")
    counts = pd.DataFrame(rows, columns=COUNTS).eval("rate = found / cohorts")
    if arguments.times:
        show(seconds(arguments.names, seeds, outcomes))
    if arguments.power:
        show(spread(counts, ["analysis", "test"], "scenario"))
        return 0
    return int(not report(counts))


if __name__ == "__main__":
    sys.exit(main())
