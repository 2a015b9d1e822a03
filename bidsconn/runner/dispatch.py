"""Calls measures and analyses, and checks what they return."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from bidsconn.base.context import Context
from bidsconn.base.entities import as_label
from bidsconn.base.errors import PluginError, Skip, some
from bidsconn.model.fitted import Model
from bidsconn.model.result import Feature, Figure, Finding, Table, is_p_value
from bidsconn.plugin.records import Analysis, Measure, resolve
from bidsconn.runner.result import Result
from bidsconn.stats.controls import Controlled

_REMEDY = "Report this to the plugin's author."
_signature = lru_cache(inspect.signature)  # a measure may be called under every permutation


def call_measure(measure: Measure, arguments: Mapping[str, Callable[[], Any]]) -> np.ndarray:
    """Compute a measure. Only the arguments that its function names are evaluated."""
    compute = resolve(measure.compute)
    parameters = _signature(compute).parameters
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise Skip(f"the measure '{measure.name}' needs '{name}', which these data lack")
    given = {name: arguments[name]() for name in parameters if name in arguments}
    matrix = np.asarray(compute(**given), float)
    size = len(arguments["regions"]())
    if matrix.shape != (size, size):
        fault = f"the shape {matrix.shape} for {size} regions"
    elif not np.isfinite(matrix).all():
        fault = "values that are not finite"
    elif np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        fault = "an asymmetric matrix"
    else:
        return (matrix + matrix.T) / 2
    raise PluginError(f"the measure '{measure.name}' returned {fault}", _REMEDY)


def solve_measure(
    measure: Measure, fixed: Mapping[str, Any], arrays: Mapping[str, Any]
) -> np.ndarray:
    """Compute a measure from arrays that are at hand. A covariance also gives its correlation."""
    given = {name: _constant(value) for name, value in {**fixed, **arrays}.items()}
    if "covariance" in arrays:
        scale = np.sqrt(arrays["covariance"].diagonal())
        given.setdefault("correlation", lambda: arrays["covariance"] / np.outer(scale, scale))
    return call_measure(measure, given)


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def call_analysis(
    analysis: Analysis, subject: Any, options: Any, context: Context, n_participants: int
) -> Result:
    """Run an analysis on a cohort or a participant."""
    run = resolve(analysis.run)
    extra = {"context": context} if "context" in inspect.signature(run).parameters else {}
    result = run(subject, options, **extra)
    if isinstance(result, Table):
        result = Result(tables={analysis.name: result})
    n_regions = len(subject.regions)
    try:
        summary = _check(result, n_participants, n_regions)
        _check_left_out(result, subject)
    except (AttributeError, KeyError, TypeError, ValueError) as fault:
        cause = f"the analysis '{analysis.name}' returned an unusable result: {fault}"
        raise PluginError(cause, _REMEDY) from fault
    sizes = {"n_participants": n_participants, "n_regions": n_regions}
    return replace(result, summary=sizes | summary)


def _check(result: Any, n_participants: int, n_regions: int) -> dict[str, Any]:
    """Raise for anything that could not be written or reported; return the summary as JSON."""
    _expect([result], Result)
    _expect(result.tables.values(), Table)
    _expect(result.figures, Figure)
    _expect([] if result.model is None else [result.model], Model)
    _expect(result.findings, Finding)
    _expect(result.features.values(), Feature)
    _expect([result.methods, *result.notes, *result.references], str)
    for names in (result.tables, result.matrices, [figure.name for figure in result.figures]):
        labels = {as_label(name).lower() for name in names} - {""}
        if len(labels) != len(names):
            raise ValueError(f"the names {list(names)} must differ in their letters or digits")
    for table in result.tables.values():
        table.frame[list(table.maps)].astype(float)
    for name, matrix in result.matrices.items():
        _expect_shape(name, matrix, (n_regions, n_regions))
    widths = {"scalar": (), "regional": (n_regions,), "edge": (n_regions * (n_regions - 1) // 2,)}
    for name, people in result.predicted.items():
        for edges in people.values():
            _expect_shape(name, edges, widths["edge"])
    for name, feature in result.features.items():
        width = (len(feature.labels),) if feature.kind == "labelled" else widths[feature.kind]
        _expect_shape(name, feature.values, (n_participants, *width))
        if not isinstance(feature.controls, Controlled):  # to read those is to compute them
            for condition, values in feature.controls.items():
                _expect_shape(f"{name} {condition}", values, (n_participants, *width))
        for covariate, column in feature.covariates.items():
            _expect_shape(covariate, column, (n_participants,))
    summary = _plain(result.summary)
    p_values = [value for key, value in summary.items() if is_p_value(key)]
    for p in p_values + [_plain(finding.p) for finding in result.findings]:
        if p is not None and not 0 <= p <= 1:
            raise ValueError(f"{p} is no p-value")
    return summary


def _check_left_out(result: Result, subject: Any) -> None:
    if result.left_out is not None:
        _expect(result.left_out.values(), str)
        if strangers := result.left_out.keys() - set(getattr(subject, "ids", ())):
            raise ValueError(f"left_out names {some(strangers)}, who were not in the cohort")


def _expect(values: Any, kind: type) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise TypeError(f"found {type(value).__name__} in place of {kind.__name__}")


def _expect_shape(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    if values.shape != shape or values.dtype.kind not in "biuf":
        raise ValueError(f"'{name}' must be numbers of shape {shape}, not {values.shape}")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    raise TypeError(f"a summary cannot hold {type(value).__name__}")
