"""Relates any result per person to a phenotype, and compares sessions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from bidsconn import Analysis, hookimpl, option

FEWEST_PEOPLE = 6


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``association``."""

    features: tuple[Any, ...] = option(
        (),
        "what to test: measures such as fc and sc, ANALYSIS.FEATURE, or a table file of your own; "
        "by default coupling.regional (or else fc, or sc), networks, global graph metrics and the "
        "first gradient",
    )
    phenotype: str = option("", "the column to relate them to; by default the two groups")
    model: str = option(
        "", "a formula in place of the phenotype, such as group*session or group + ns(age, df=3)"
    )
    test: str = option(
        "",
        "the model's term to test; by default its last with the groups, or with its first column",
    )
    reference: str = option(
        "", "the level of a factor that others are compared with; by default the commonest"
    )
    scale: Literal["auto", "raw", "log"] = option(
        "auto", "test values as they are, or their logarithms; auto takes those of skewed features"
    )
    permutations: int = option(999, "permutations of participants, and as many sign flips", ge=19)
    threshold: float = option(3.1, "the |t| above which edges join an NBS component", gt=0)
    combat: bool = option(False, "harmonise sites with ComBat before testing the phenotype")
    sessions: bool | Literal["average", "pool"] = option(
        True,
        "true compares each pair of sessions (change and reliability) and false does not; average "
        "tests each person's mean over sessions, and pool all sessions in one model",
    )


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "association",
        f"{__name__}.analysis:run",
        Options,
        topics={"phenotype"},
        min_participants=FEWEST_PEOPLE,
        order=2,
        cost=1.5,
        title="Group differences and associations",
        description="Whether connectivity differs between groups or sessions, or varies with a "
        "phenotype",
    )
