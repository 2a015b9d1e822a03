"""Indirect structural connectivity, and how well it explains FC."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, Measure, hookimpl, option

FLOW_TIME = 2.5


@dataclass(frozen=True)
class FlowOptions:
    """Options of the measure ``flowgraph``."""

    time: float = option(FLOW_TIME, "mean number of steps that the walkers take", gt=0, le=1000)


@dataclass(frozen=True)
class Options:
    """Options of the communication analysis."""

    folds: int = option(5, "cross-validation folds", ge=2)
    permutations: int = option(999, "spatial surrogates, and permutations of participants", ge=19)
    flow_time: float = option(FLOW_TIME, "the Markov time of the flow graph", gt=0, le=1000)


_DESCRIPTIONS = {
    "communicability": "Weighted sum of all walks between two regions",
    "shortestpath": "Reciprocal of the shortest path's length, where an edge costs 1 / weight",
    "searchinformation": "1 / (1 + bits that a random walker needs to follow a shortest path)",
    "navigation": "Reciprocal length of the route that always steps nearest to its target",
    "firstpassage": "Reciprocal of a random walker's mean first-passage time",
}
_TITLES = {
    "communicability": "communicability",
    "shortestpath": "shortest-path efficiency",
    "searchinformation": "inverse search information",
    "navigation": "navigation efficiency",
    "firstpassage": "inverse mean first-passage time",
}


@hookimpl
def bidsconn_measures() -> Iterator[Measure]:
    for name, description in _DESCRIPTIONS.items():
        compute = f"{__name__}.measures:{name}"
        yield Measure(
            name, compute, modality="diffusion", description=description, title=_TITLES[name]
        )
    yield Measure(
        "flowgraph",
        f"{__name__}.measures:flowgraph",
        FlowOptions,
        modality="diffusion",
        description="Flow of random walkers between two regions in a given time",
        title="flow graph weight",
    )


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "communication",
        f"{__name__}.analysis:run",
        Options,
        topics={"function_from_structure"},
        needs={"sc", "fc"},
        min_participants=2,
        within_person=("r2_template_p", "comparisons_significant"),
        order=60,
        cost=2,
        description="How well communication over SC explains the FC of held-out people",
        title="Communication models",
    )
