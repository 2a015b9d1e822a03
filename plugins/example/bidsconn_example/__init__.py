"""How much more FC a region has with the regions that it is wired to than with the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, Participant, Table, hookimpl, option

BIDSCONN_API = 1


@dataclass(frozen=True)
class Options:
    min_edges: int = option(3, "regions with fewer wired or unwired partners are n/a", ge=1)


def run(participant: Participant, options: Options) -> Table:
    rows = []
    matrices = zip(participant.regions, participant.sc, participant.fc, strict=True)
    for row, (region, sc, fc) in enumerate(matrices):
        wired, unwired = sc > 0, sc == 0
        unwired[row] = False
        if min(wired.sum(), unwired.sum()) >= options.min_edges:
            rows.append((region, fc[wired].mean() - fc[unwired].mean()))
    return Table(rows, {"region": "Region", "excess": "Mean FC with wired minus unwired regions"})


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis("wired", run, Options, level="participant", needs={"sc", "fc"})
