"""What plugins declare.

Each function may be given as ``"package.module:name"``, which is imported when first called. That
keeps heavy libraries out of listing plugins.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, fields
from pkgutil import resolve_name
from typing import Any, Literal

from bidsconn.base.errors import suggest
from bidsconn.base.options import NoOptions

API_VERSION = 1
"""The version of the interface between bidsconn and its plugins."""

Function = Callable[..., Any] | str

NEEDS = ("series", "fc", "volumes", "sc", "coordinates", "groups", "phenotype")

TOPICS = ("phenotype", "dependence", "function_from_structure", "structure_from_function")


def resolve(function: Function) -> Callable[..., Any]:
    """Import a function that was given by name."""
    return resolve_name(function) if isinstance(function, str) else function


def deferred(function: str, *arguments: Any) -> Callable[[], Any]:
    """A call of ``"module:name"`` that imports nothing until it is made, as a `Figure` wants.

    Parameters
    ----------
    function : str
        The function's module and name.
    *arguments
        What it is called with.

    Returns
    -------
    callable
        It takes no arguments.
    """
    return lambda: resolve(function)(*arguments)


@dataclass(frozen=True)
class Reader:
    """Recognises a dataset and lists one participant's inputs.

    Attributes
    ----------
    name : str
        Letters and digits.
    recognises : callable or str
        ``(dataset: Dataset) -> bool``. It must not index the whole dataset.
    inputs : callable or str
        ``(dataset: Dataset, request: Request) -> Iterable[Input]``.
    atlases : callable or str, optional
        ``(dataset: Dataset) -> Iterable[Atlas]``: the atlases that the dataset holds, so that
        other datasets' images can be cut into the same regions.
    priority : int
        Where readers offer the same session, task and atlas, the highest is used.
    own_strategies : bool
        Its series were denoised by another program, so ``--denoise`` may name that program's
        strategies as well as bidsconn's.
    description : str
        One line, for ``bidsconn plugins``.
    """

    name: str
    recognises: Function
    inputs: Function
    _: KW_ONLY
    atlases: Function | None = None
    priority: int = 0
    own_strategies: bool = False
    description: str = ""


@dataclass(frozen=True)
class Measure:
    """Turns one participant, or a pooled group, into a symmetric region-by-region matrix.

    Attributes
    ----------
    name : str
        Letters and digits. Files carry it as ``stat-<name>``.
    compute : callable or str
        Returns an array of shape (n_regions, n_regions). It takes, by name, any of ``regions`` and
        ``options``; an fMRI measure also ``covariance``, ``correlation``, ``dof`` or ``runs``; a
        diffusion measure ``sc`` (zero diagonal) or ``lengths`` (None where unknown). Missing
        regions are removed first. It raises `Skip` where the measure is not defined.
    options : type
        A frozen dataclass, whose fields are declared with `option`.
    modality : {"fmri", "diffusion"}
        Where its data come from. An fMRI measure is never accepted as SC.
    pairwise : bool
        Each entry depends on its two regions alone, so that regions can be dropped by slicing.
    average : callable or str, optional
        ``(matrices: array of shape (n_runs, n_regions, n_regions)) -> matrix``, for a person whose
        input holds this measure once for each run. By default, their mean.
    description : str
        One line, for sidecars and ``bidsconn plugins``.
    title : str
        What a sentence calls it after "the", such as "partial correlation". By default, its name.
    """

    name: str
    compute: Function
    options: type = NoOptions
    _: KW_ONLY
    modality: Literal["fmri", "diffusion"]
    pairwise: bool = False
    average: Function | None = None
    description: str = ""
    title: str = ""


@dataclass(frozen=True, eq=False)
class Analysis:
    """Turns a `Cohort` or a `Participant` into a `Result`, or into a lone `Table`.

    Attributes
    ----------
    name : str
        Letters and digits. Files carry it as ``desc-<name>``.
    run : callable or str
        ``(cohort_or_participant, options)``, and ``context`` if it has a parameter of that name.
        It raises `Skip` where the data do not allow the analysis.
    options : type
        A frozen dataclass, whose fields are declared with `option`.
    level : {"group", "participant"}
        Whether `run` is given a `Cohort`, or each `Participant` in turn.
    needs : collection of str
        Any of ``series``, ``fc``, ``volumes``, ``sc``, ``coordinates``, ``groups`` and
        ``phenotype``. People who lack one are left out. ``volumes`` is series, or FC with its
        number of volumes: either gives `Participant.dof`. ``phenotype`` is the column that the
        analysis's option ``phenotype`` names: it becomes `Cohort.phenotype`, and is no covariate.
    min_participants : int
        The analysis is skipped if fewer remain.
    within_person : collection of str
        Patterns of the summary's p-values that compare SC with FC within people. Giving people
        each other's SC is no null for those, so calibration does not score them there. A key
        whose finding has a topic, and is not `across_people`, need not be listed.
    topics : collection of str
        The questions that its findings vote on, which are left open if it fails. By default, all.
    order : int
        Analyses run, and are reported, from the lowest to the highest.
    cost : float
        Its usual time, where ``coupling``'s is 1. It serves only to estimate the time left.
    overview : callable or str, optional
        ``(sc, fc, regions, context) -> Finding | None``: a quick test of one person's two
        matrices, which opens their report whichever analyses are chosen.
    apply : callable or str, optional
        Called in place of `run` when the analysis's option ``trained`` is set. It is given
        everyone, whatever the `needs` and `min_participants`, and calls `Cohort.load_model`.
    choose_needs : callable or str, optional
        ``(cohort, options) -> needs``, where they depend on the options. `needs` then lists those
        of the default options.
    description : str
        One line, for the report and ``bidsconn plugins``.
    title : str
        Its heading in the report and the methods section. By default, its name.

    Examples
    --------
    >>> import bidsconn
    >>> def mean_fc(cohort, options):
    ...     return bidsconn.Result(summary={"mean_fc": cohort.fc.edges.mean()})
    >>> cohort = bidsconn.Simulation(subjects=4, regions=12).cohort()
    >>> list(cohort.run(Analysis("meanfc", mean_fc, needs={"fc"})).summary)
    ['n_participants', 'n_regions', 'mean_fc']
    """

    name: str
    run: Function
    options: type = NoOptions
    _: KW_ONLY
    level: Literal["participant", "group"] = "group"
    needs: Collection[str] = ()
    min_participants: int = 1
    within_person: Collection[str] = ()
    topics: Collection[str] = TOPICS
    order: int = 100
    cost: float = 1
    overview: Function | None = None
    apply: Function | None = None
    choose_needs: Function | None = None
    description: str = ""
    title: str = ""

    def __post_init__(self) -> None:
        for need in self.needs:
            if need not in NEEDS:
                raise ValueError(f"'{self.name}' needs '{need}'. {suggest(need, NEEDS)}")
        for topic in self.topics:
            if topic not in TOPICS:
                raise ValueError(f"there is no topic '{topic}'. {suggest(topic, TOPICS)}")
        if self.apply and "trained" not in {option.name for option in fields(self.options)}:
            raise ValueError(f"'{self.name}' applies a model, but has no option 'trained'")
        if "phenotype" in self.needs:
            if "phenotype" not in {option.name for option in fields(self.options)}:
                raise ValueError(f"'{self.name}' needs a phenotype, but has no option so named")
            if self.level == "participant":
                raise ValueError(f"'{self.name}' needs a phenotype, so must be of level 'group'")
