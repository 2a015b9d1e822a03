"""The public `Cohort`: people's connectivity, and the analyses that run on it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bidsconn.base import progress
from bidsconn.base.edges import to_edges
from bidsconn.base.errors import Skip, UsageError, suggest
from bidsconn.base.parallel import single_threaded
from bidsconn.model.adjustment import Adjustment
from bidsconn.model.cohort import CohortData
from bidsconn.model.fitted import Model
from bidsconn.model.matrices import Matrices, collect_matrices
from bidsconn.model.observations import observations_of
from bidsconn.model.regions import Regions
from bidsconn.model.result import Feature
from bidsconn.model.runs import Run
from bidsconn.plugin.records import NEEDS, Analysis, resolve
from bidsconn.plugin.registry import (
    as_run,
    given_options,
    installed,
    options_of,
    recorded_options,
    trained_of,
)
from bidsconn.runner.cache import Runner
from bidsconn.runner.dispatch import call_analysis, solve_measure
from bidsconn.runner.gather import gather
from bidsconn.runner.inclusion import Requests, with_exclusions
from bidsconn.runner.participant import Participant
from bidsconn.runner.result import Provenance, Result
from bidsconn.runner.trained import TrainedModel, load_model, make_model
from bidsconn.stats.design import Design
from bidsconn.store.models import model_digest

T = TypeVar("T")

_Rows = dict[str, tuple[np.ndarray, np.ndarray]]  # edges and diagonal, by id


class Cohort(CohortData):
    """A sequence of participants with no missing region. Data are loaded when first asked for.

    Get one from `open_cohort`, `Cohort.from_arrays` or `Simulation.cohort`.

    Attributes
    ----------
    ids : tuple of str
        ``sub-<label>`` of each person, in the order of every array here.
    regions : Regions
        The regions that everyone has.
    left_out : mapping of str to str
        The reason for each person who is not here.

    Examples
    --------
    >>> import bidsconn
    >>> cohort = bidsconn.Simulation(subjects=8, regions=12).cohort()
    >>> cohort
    Cohort(8 people, 12 regions)
    >>> cohort.fc.edges.shape, cohort[0].sc.shape
    ((8, 66), (12, 12))
    """

    def __init__(
        self,
        runner: Runner,
        needs: Collection[str] = (),
        among: Collection[int] | None = None,
        phenotype: str | None = None,
    ) -> None:
        super().__init__(runner.study, needs, among, phenotype)
        self._runner = runner
        self._requests = Requests()

    @classmethod
    def from_arrays(
        cls,
        series: Sequence[ArrayLike | Run | Sequence[ArrayLike | Run] | None] | None = None,
        sc: Sequence[ArrayLike | None] | None = None,
        *,
        fc: Sequence[ArrayLike | None] | None = None,
        volumes: int | str | Sequence[int | None] | None = None,
        regions: Regions | Sequence[str] | None = None,
        ids: Sequence[str] | None = None,
        phenotypes: pd.DataFrame | Mapping[str, ArrayLike] | None = None,
        tr: float | None = None,
        group_column: str | None = None,
        groups: Sequence[str | int] | None = None,
        covariates: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        site_column: str | None = None,
        family_column: str | None = None,
        motion_column: str | None = None,
        missing_values: Sequence[str | float] | None = None,
        fc_measure: str | None = None,
        sc_measure: str | None = None,
        sc_transform: Literal["none", "log", "rank"] | None = None,
        sc_density: float | None = None,
        accept: Sequence[str] | None = None,
        random_seed: int | None = None,
        nprocs: int | None = None,
        scheduler: str | None = None,
        **plugin_options: Mapping[str, object],
    ) -> Cohort:
        """Build a cohort in memory.

        From `group_column` on, each keyword is the command line's option of that name, and None is
        its default. Doubtful data are refused, or put that person in `left_out`.

        Parameters
        ----------
        series : sequence of arrays of shape (n_volumes, n_regions)
            Per person: one run, a list of runs, or None.
        sc : sequence of arrays of shape (n_regions, n_regions)
            Per person: a matrix or None. It becomes the measure ``weight``.
        fc : sequence of arrays of shape (n_regions, n_regions)
            Pearson's r, for people who have no series.
        volumes : int, sequence of int, or str
            The number of volumes behind `fc`: for everyone, per person, or as a phenotype's name.
            Partial correlation and deconvolution need it.
        regions : Regions or sequence of str
            With coordinates, tests can tell coupling from a shared fall with distance. Data frames
            of series or SC are joined to the regions by name.
        ids : sequence of str
            By default those of `phenotypes`, else ``sub-001`` and on.
        phenotypes : data frame or dict of columns
            One row per person: in order, or named by the index or by ``participant_id``.
        tr : float
            The repetition time in seconds.
        group_column, groups
            The column that holds the groups, and its reference level and other level.
        covariates, site_column, family_column
            What to adjust for, or ``"none"``. By default, the age, sex, motion, site and family
            that `phenotypes` holds.
        motion_column
            The phenotype that holds mean framewise displacement, if not ``mean_fd`` or the like.
        categorical, missing_values
            Numeric columns that are factors, and codes that mean missing.
        fc_measure, sc_measure, sc_transform, sc_density
            The FC and SC that analyses see.
        accept
            The checks of doubtful data to overrule.
        random_seed, nprocs, scheduler
            The seed of every permutation, the number of cores, and a Dask scheduler's address.
        **plugin_options
            Options by analysis or measure: ``coupling={"permutations": 500}``.

        Returns
        -------
        Cohort

        Examples
        --------
        >>> import numpy as np
        >>> series = np.random.default_rng(0).normal(size=(20, 100, 30))
        >>> Cohort.from_arrays(series, phenotypes={"age": np.arange(20, 40)})
        Cohort(20 people, 30 regions)
        """
        from bidsconn.runner.arrays import settings_for_arrays, study_from_arrays
        from bidsconn.runner.configure import workers_of

        settings = settings_for_arrays(
            {
                "group_column": group_column,
                "groups": groups,
                "covariates": covariates,
                "categorical": categorical,
                "site_column": site_column,
                "family_column": family_column,
                "motion_column": motion_column,
                "missing_values": missing_values,
                "fc_measure": fc_measure,
                "sc_measure": sc_measure,
                "sc_transform": sc_transform,
                "sc_density": sc_density,
                "accept": accept,
                "random_seed": random_seed,
                "nprocs": nprocs,
                "scheduler": scheduler,
                **plugin_options,
            }
        )
        study = study_from_arrays(series, sc, fc, regions, ids, phenotypes, tr, settings, volumes)
        return cls(Runner(study, workers_of(settings)))

    def __getitem__(self, position: int) -> Participant:
        self._requests.is_read = True
        study, kept = self._study, self._draw.regions
        person, consulted = study.people[self._draw.people[position]], self._runner.consulted
        return Participant(person, self.regions, kept, study.choices, study.weight, consulted)

    def __iter__(self) -> Iterator[Participant]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"Cohort({len(self)} people, {len(self.regions)} regions)"

    def _repr_html_(self) -> str:
        from bidsconn.report.notebook import cohort_html

        return cohort_html(self)

    # Designs

    @cached_property
    def design(self) -> Design:
        """The covariates, sites and families: adjust, permute and split through it.

        It never holds the groups or the phenotype that the analysis needs. To test another column,
        use `design_for`.
        """
        self._requests.adjustments.append(self.adjustment)
        return self.adjustment.design

    def design_for(self, column: str) -> Design:
        """The design for a test of one phenotype, which is then no covariate.

        Parameters
        ----------
        column : str
            The column under test.

        Returns
        -------
        Design
            Over everyone, whether or not they have a value.

        Raises
        ------
        Skip
            If the column can hardly be told from what is adjusted for by default.
        """
        adjustment = self._testable(column)
        self._requests.adjustments.insert(0, adjustment)
        self._requests.tested.append(column)
        return adjustment.design

    def observations(
        self, columns: Sequence[str], tested: Sequence[str], sessions: Sequence[Cohort] = ()
    ) -> tuple[pd.DataFrame, Design]:
        """The rows of a model of several phenotypes, and the design that goes beside them.

        Parameters
        ----------
        columns : sequence of str
            The phenotypes in the model, and perhaps ``session``. The design holds none of them.
        tested : sequence of str
            Those of them that are under test.
        sessions : sequence of Cohort
            The sessions to stack, in order; by default only this one.

        Returns
        -------
        table : data frame of shape (n_rows, n_columns)
            Indexed by person, then session. Values are as in `variable`, but the group column is
            categorical: the reference, the other group, and NaN for anyone else.
        design : Design
            Of the same rows. A default age is the one at a person's first session.

        Raises
        ------
        Skip
            If a tested column can hardly be told from what is adjusted for by default.
        """
        tables = {cohort.session or "": cohort.phenotypes for cohort in sessions or [self]}
        table, adjustment = observations_of(self._study, tables, columns, tested)
        self._requests.adjustments.insert(0, adjustment)
        return table, adjustment.design

    # Parts

    def having(self, *needs: str) -> Cohort:
        """Select the people, and the regions, that meet further needs.

        Parameters
        ----------
        *needs : {"series", "fc", "volumes", "sc", "coordinates", "groups"}
            What everyone must have.

        Returns
        -------
        Cohort

        Raises
        ------
        Skip
            If no one has them.
        """
        known = [need for need in NEEDS if need != "phenotype"]
        for need in needs:
            if need not in known:
                raise UsageError(f"there is no need '{need}'", suggest(need, known))
        return self._part(self._needs | set(needs), self._among)

    def take(self, people: ArrayLike) -> Cohort:
        """Select people.

        Parameters
        ----------
        people : array of int, or of bool and shape (n_people,)
            Positions, or a mask.

        Returns
        -------
        Cohort
            They may share more regions than all did.
        """
        rows = self._draw.people[np.asarray(people)].tolist()
        if len(set(rows)) < len(rows):
            raise UsageError("a cohort holds each person once", "Resample its arrays instead.")
        return self._part(self._needs, rows)

    def other_sessions(self) -> dict[str, Cohort]:
        """The cohorts of the same atlas and task in other sessions, with the same needs.

        Where people were selected with `take`, they hold no one else.
        """
        cohorts, taken = {}, set(self.ids)
        for label, runner in self._runner.other_sessions.items():
            among = None
            if self._among is not None:
                among = [row for row, one in enumerate(runner.study.people) if one.id in taken]
            try:
                cohorts[label] = Cohort(runner, self._needs, among, self._phenotype)
            except Skip:
                continue
        return cohorts

    def _part(self, needs: Collection[str], among: Collection[int] | None) -> Cohort:
        part = Cohort(self._runner, needs, among, self._phenotype)
        part._requests.adjustments = self._requests.adjustments
        if not self._requests.is_read:
            self._requests.parts.append(part)
        return part

    # Connectivity

    @property
    def fc(self) -> Matrices:
        """Everyone's FC, as the user chose it."""
        return self.matrices(self.fc_measure)

    @property
    def sc(self) -> Matrices:
        """Everyone's SC, as the user chose it."""
        return self.matrices("sc")

    def matrices(self, measure: str, **options: object) -> Matrices:
        """Everyone's matrix of any measure, computed once.

        Parameters
        ----------
        measure : str
            A measure's name, ``"fc"`` or ``"sc"``.
        **options
            The measure's options, which override the user's.

        Returns
        -------
        Matrices
        """
        name = self.fc_measure if measure == "fc" else measure
        self._runner.consulted.append(name)
        key = "matrices", name, repr(sorted(options.items()))
        # Another selection of people, on the same regions, may have most of these rows already.
        known: _Rows = self._runner.once((*key, self._draw.regions.tobytes()), dict)
        return self._once(key, lambda: self._collect(name, options, known))

    def _collect(self, measure: str, options: Mapping[str, object], known: _Rows) -> Matrices:
        def compute(position: int) -> tuple[np.ndarray, np.ndarray]:
            matrix = self[position].matrix(measure, **options)
            return to_edges(matrix), matrix.diagonal().copy()

        def computed() -> Generator[tuple[np.ndarray, np.ndarray]]:
            first, *others = (position for position, id in enumerate(self.ids) if id not in known)
            yield compute(first)  # here, so that workers inherit its imports and compiled code
            yield from self._runner.workers.imap(compute, others, measure)

        with closing(computed()) as new:
            rows = (known.get(id) or next(new) for id in self.ids)
            matrices = collect_matrices(rows, len(self), len(self.regions))
        known.update(
            zip(self.ids, zip(matrices.edges, matrices.diagonals, strict=True), strict=True)
        )
        return matrices

    def solver(self, measure: str, **options: object) -> Callable[[Mapping[str, Any]], np.ndarray]:
        """A measure as a function of plain arrays, for pooled or permuted groups.

        Parameters
        ----------
        measure : str
            The name of a measure that is computed.
        **options
            The measure's options, which override the user's.

        Returns
        -------
        callable
            From the measure's arguments by name, such as ``covariance`` and ``dof``, to a matrix.
            It holds none of the cohort's data, so it is cheap to send to a worker.
        """
        record = installed().measure(measure)
        self._runner.consulted.append(measure)
        chosen = options_of(record, self._study.choices, options)
        return partial(solve_measure, record, {"regions": self.regions, "options": chosen})

    # Analyses

    def run(self, analysis: str | Analysis, **options: object) -> Result:
        """Run an analysis on those who meet its needs.

        Parameters
        ----------
        analysis : str or Analysis
            An installed analysis's name, or a record of your own.
        **options
            The analysis's options, which override the user's.

        Returns
        -------
        Result

        Raises
        ------
        Skip
            If the data do not allow the analysis.

        Examples
        --------
        >>> import bidsconn
        >>> cohort = bidsconn.Simulation(subjects=8, regions=12).cohort()
        >>> result = cohort.run("coupling", permutations=99)
        >>> result.summary["n_participants"], result.summary["edge_r"] > 0
        (8, True)
        """
        record = installed().analysis(analysis) if isinstance(analysis, str) else analysis
        record = as_run(record, self._study.choices, options)
        self._requests.is_read = True
        return self._selected_for(record, options, self._needs)._result(record, options)

    def feature(self, name: str) -> Feature:
        """Values per person, from any analysis or measure.

        Parameters
        ----------
        name : str
            ``<analysis>.<feature>``, whose analysis is run first, or a measure's name.

        Returns
        -------
        Feature
            NaN for the people and regions that the analysis left out.
        """
        producer, dot, key = name.partition(".")
        if not dot:
            self.modality(name)  # refuses an unknown name
            return Feature("edge", self.matrices(name).edges, name)
        record = as_run(installed().analysis(producer), self._study.choices)
        source = self._selected_for(record, {})
        self._requests.is_read = True
        features = source._result(record, {}).features
        if key not in features:
            raise Skip(f"'{producer}' gave no feature '{key}'", suggest(key, features))
        return self.aligned(features[key], source)

    def read_values(self, table: str | Path | pd.DataFrame) -> pd.DataFrame:
        """Read a user's table of numbers, as tolerantly as phenotypes are read.

        Parameters
        ----------
        table : path or data frame
            ``participant_id``, perhaps ``session``, and any other columns. A data frame may name
            its people in its index.

        Returns
        -------
        data frame of shape (n_people, n_columns)
            The columns that hold numbers. NaN is missing, as in whoever has no row in this session.

        Raises
        ------
        DataError
            If it lists none of these people, or has text among a column's numbers.
        """
        from bidsconn.files.values import read_values

        study = self._study
        given = table if isinstance(table, pd.DataFrame) else Path(table)
        return read_values(given, self.ids, self.session, study.roles.missing_values, study.accept)

    def read_maps(self, *files: str | Path) -> pd.DataFrame:
        """Read a user's brain maps, averaged over each region of the atlas.

        Parameters
        ----------
        *files : path
            Tables by region, NIfTI images, CIFTI dscalars or pscalars, or both hemispheres' GIFTI
            files. An image must be of the atlas's kind and in its space.

        Returns
        -------
        data frame of shape (n_regions, n_maps)
            NaN for a region that a table lacks, or in most of which an image is 0 or NaN.

        Raises
        ------
        DataError
            If a map is on other regions, or cannot be put on these.
        """
        from bidsconn.atlases.maps import read_brain_maps

        atlas = self._study.atlas
        maps = read_brain_maps([Path(file) for file in files], atlas)
        return pd.DataFrame(maps, list(atlas.regions)).loc[list(self.regions)]

    def make_model(
        self,
        arrays: Mapping[str, ArrayLike],
        settings: Mapping[str, Any] | None = None,
        *,
        measures: Sequence[str],
        needs: Collection[str] = (),
    ) -> Model:
        """Wrap a model that was fitted on these people and regions, for `Result.model`.

        Parameters
        ----------
        arrays : dict of str to array
            Its numbers. None may be one person's data.
        settings : dict, optional
            Whatever else it needs, as JSON holds it.
        measures : sequence of str
            Those that it reads: ``"fc"``, ``"sc"`` or a measure's name.
        needs : collection of str
            What else it needs of new people, such as ``series``.

        Returns
        -------
        Model
        """
        return make_model(self, arrays, settings or {}, measures, needs)

    def load_model(
        self, analysis: str, trained: str | Path, measures: Sequence[str] | None = None
    ) -> TrainedModel:
        """Load a stored model, and join its regions to these people's by name.

        Parameters
        ----------
        analysis : str
            The name of the analysis that stored it.
        trained : path
            An earlier run's output folder, a folder of `Result.save`, or the model's own file.
        measures : sequence of str, optional
            Those of its measures that will be read, if not all.

        Returns
        -------
        TrainedModel
            Its `cohort` holds the people to apply it to.

        Raises
        ------
        BidsconnError
            If the model is damaged, is of another atlas, measure or processing, or was trained on
            all of these people.
        """
        return load_model(self, analysis, trained, measures)

    def shared(self, name: str, compute: Callable[[], T]) -> T:
        """Compute once what several analyses need of these people and regions.

        Parameters
        ----------
        name : str
            What is computed. Analyses that give the same name share the value.
        compute : callable
            Called with no arguments, by the first to ask.

        Returns
        -------
        object
            What `compute` returned.
        """
        return self._once(("shared", name, self._tested), compute)

    def _once(self, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
        self._requests.is_read = True
        who = self._draw.people.tobytes(), self._draw.regions.tobytes()
        return self._runner.once((*key, *who), compute)

    def _selected_for(
        self, analysis: Analysis, overrides: Mapping[str, object], also: Collection[str] = ()
    ) -> Cohort:
        """The cohort that an analysis is given. Raises `Skip` if the data do not allow it."""
        if analysis.choose_needs:
            options = options_of(analysis, self._study.choices, overrides)
            analysis = replace(analysis, needs=resolve(analysis.choose_needs)(self, options))
        phenotype = self._phenotype_of(analysis, overrides)
        among = self._draw.people.tolist() if self._phenotype else self._among
        cohort = Cohort(self._runner, {*analysis.needs, *also}, among, phenotype)
        if len(cohort) < analysis.min_participants:
            raise Skip(f"it needs {analysis.min_participants} people, and there are {len(cohort)}")
        # Each of these stops an analysis whose variable the default covariates confound.
        if "groups" in analysis.needs:
            _ = cohort.groups
        if phenotype:
            if cohort.phenotype.nunique() < 2:
                raise Skip(f"'{phenotype}' is the same for everyone", "Test another phenotype.")
            cohort._testable(phenotype)
        return cohort

    def _phenotype_of(self, analysis: Analysis, overrides: Mapping[str, object]) -> str | None:
        """The column that an analysis tests, if it needs one."""
        if "phenotype" not in analysis.needs:
            return None
        column = options_of(analysis, self._study.choices, overrides).phenotype
        remedy = f"Give --set {analysis.name}.phenotype=COLUMN."
        if not column:
            raise Skip("it needs a phenotype", remedy)
        is_default = column == analysis.options().phenotype
        if is_default and column not in self.phenotypes:
            raise Skip(f"it needs the phenotype '{column}'", remedy)
        return column

    def _result(self, analysis: Analysis, overrides: Mapping[str, object]) -> Result:
        options = options_of(analysis, self._study.choices, overrides)
        consulted = self._runner.consulted
        start = len(consulted)

        def compute() -> tuple[Result, list[str]]:
            result = self._analyse(analysis, options)
            result.provenance = self._provenance(analysis, overrides, result)
            return result, [analysis.name, *consulted[start:]]

        who = self._draw.people.tobytes(), self._draw.regions.tobytes()
        recorded = recorded_options(analysis, self._study.choices, overrides)
        if trained := trained_of(analysis, self._study.choices, overrides):
            recorded["model"] = model_digest(trained, analysis.name)
        key = "result", analysis.name, analysis.run, self._tested, repr(recorded), *who
        result, sources = self._runner.once(key, compute)
        consulted[start:] = sources
        return result

    def _analyse(self, analysis: Analysis, options: Any) -> Result:
        context = self._runner.context
        step = progress.step(self._runner.step_of(analysis.name), analysis.name)
        with single_threaded(), step:
            if analysis.level == "participant":
                result = gather(analysis, self, options, context)
            else:
                result = call_analysis(analysis, self, options, context, len(self))
        adjustment = next(iter(self._requests.adjustments), None)
        return replace(with_exclusions(result, self), adjustment=adjustment)

    def _provenance(
        self, analysis: Analysis, overrides: Mapping[str, object], result: Result
    ) -> Provenance:
        study, choices, registry = self._study, self._study.choices, installed()
        given = given_options(choices)
        adjustment = result.adjustment or Adjustment(None, self.phenotypes)
        roles = asdict(study.roles) | adjustment.recorded()
        options = recorded_options(analysis, choices, overrides)
        options |= {name: given[name] for name in given if name in registry.measures}
        options |= choices.describe() | {"sc_measure": study.sc_measure}
        options |= {key: value for key, value in roles.items() if value}
        if study.accept:
            options["accept"] = study.accept
        left_out, kept = dict(result.left_out or {}), set(self.regions)
        sidecar = {
            "Options": options | {"random_seed": choices.random_seed},
            "Plugin": registry.provider(analysis),
            "Participants": [id for id in self.ids if id not in left_out],
            "LeftOut": left_out,
            "RegionsLeftOut": [name for name in study.atlas.regions if name not in kept],
        }
        return Provenance(analysis.name, study.atlas, self.regions, study.entities, sidecar)
