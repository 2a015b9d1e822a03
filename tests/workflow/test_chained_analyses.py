"""An analysis whose option names a table that another writes in the same run."""

COPIER = """
from dataclasses import dataclass
from pathlib import Path

from bidsconn import Analysis, Result, hookimpl, option


@dataclass(frozen=True)
class Options:
    table: str = option("", "a file")


def copier(cohort, options, context):
    return Result(summary={"text": Path(options.table).read_text()})


@hookimpl
def bidsconn_analyses():
    yield Analysis("copier", copier, Options, needs={"sc"}, order=1000)
"""


def test_it_follows_the_table_in_the_same_run(study, install):
    install("copier", COPIER)
    study.participant()
    study.group()
    (table,) = study.output.glob("group/coupling/*regions_table.tsv")
    both = ["--analyses", "coupling", "copier", f"--set=copier.table={table}", "--no-reports"]
    seen = set()
    for count in (99, 199):
        done = study.run("group", *both, "--nprocs=1", f"--set=coupling.permutations={count}")
        assert done.returncode == 0, done.stderr
        assert study.summary("copier")["text"] == table.read_text()
        seen.add(table.read_text())
    assert len(seen) == 2
