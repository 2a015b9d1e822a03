"""Runs the five tests on a cohort."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bidsconn import Cohort, Context, Figure, Finding, Result, Skip, Table, to_edges
from bidsconn_plugins.independence import Options, products, prose
from bidsconn_plugins.independence.adjustment import Adjustment
from bidsconn_plugins.independence.permuting import Outcome, permutation_test
from bidsconn_plugins.independence.statistics import (
    Statistics,
    gaussian_kernel,
    hsic,
    pairwise,
    squared_distances,
)

PAIRWISE = ("pairwise_hsic", "pairwise_mi")


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Test the independence of SC and FC across people."""
    adjust = Adjustment(cohort.design, cohort.sc.edges)
    structure = adjust.of_products(products.edge_products(cohort.sc.edges, context))
    function = adjust.of_products(products.edge_products(cohort.fc.edges, context))
    for name, gram in (("SC", structure), ("FC", function)):
        if not gram.any():
            cause = f"everyone has the same {name}, apart from any sites and covariates"
            raise Skip(cause, "These tests need each person's own.")
    result, outcomes = Result(references=prose.REFERENCES), {}

    def test(names: tuple[str, ...], statistics: Statistics | None, adjusted: Adjustment) -> None:
        if statistics is None:
            result.notes.append(f"No {' or '.join(names)}: it finds everyone equally alike.")
            return
        found = permutation_test(statistics, adjusted.design, options.permutations, context)
        outcomes.update(zip(names, found, strict=True))

    test(("aligned_hsic",), hsic(gaussian_kernel(structure), gaussian_kernel(function)), adjust)
    sides = cohort.sc.edges, cohort.fc.edges
    features = [products.graph_features(edges, options.walk_decay, context) for edges in sides]
    for name, sc, fc in zip(("graph_hsic", "path_hsic"), *features, strict=True):
        test((name,), hsic(adjust.of_features(sc), adjust.of_features(fc)), adjust)
    if cohort.sc.edges.min() < 0:
        result.notes.append("SC has negative weights; the graph kernels use absolute values.")

    exact = None
    try:
        imaged = cohort.having("series")
        if (imaged.ids, imaged.regions.names) != (cohort.ids, cohort.regions.names):
            adjust = Adjustment(imaged.design, imaged.sc.edges)
            structure = adjust.of_products(products.edge_products(imaged.sc.edges, context))
            result.notes.append(f"The pairwise tests use the {len(imaged)} people with series.")
    except Skip:
        result.notes.append("No pairwise tests: they need time series, and too few have them.")
    else:
        exact = products.is_exact(imaged, options)
        series = adjust.of_products(products.series_products(imaged, options, context))
        frobenius = np.sqrt(np.maximum(to_edges(squared_distances(structure)), 0))
        distances = frobenius, to_edges(squared_distances(series))
        test(PAIRWISE, pairwise(*distances), adjust)
        result.figures.append(_figure("pairs", *distances))

    if not outcomes:
        raise Skip("every kernel finds everyone equally alike")
    result.figures.insert(0, _figure("nulls", outcomes))
    result.summary = dict(_summary(outcomes))
    result.tables["tests"] = _table(outcomes)
    result.findings = [
        Finding(label, found.value, float(found.draws.mean()), found.p, "dependence", detail)
        for name, (label, detail) in prose.FINDINGS.items()
        if (found := outcomes.get(name))
    ]
    result.methods = prose.methods(cohort, options, exact, outcomes)
    return result


def _summary(outcomes: dict[str, Outcome]) -> Iterator[tuple[str, float | None]]:
    for name in prose.TESTS:
        found = outcomes.get(name)
        values = (found.value, float(found.draws.mean()), found.p) if found else (None,) * 3
        yield from zip((name, f"{name}_null", f"{name}_p"), values, strict=True)


def _table(outcomes: dict[str, Outcome]) -> Table:
    rows = [
        (name, found.value, found.draws.mean(), found.p, len(found.draws), prose.TESTS[name])
        for name, found in outcomes.items()
    ]
    columns = {
        "statistic": "Its key in the summary",
        "value": "HSIC as a correlation, or mutual information in nats",
        "null": "Mean by chance",
        "p": "Permutation p-value",
        "draws": "Permutations drawn; large cohorts stop once the answer is plain",
        "meaning": "What is tested",
    }
    return Table(rows, columns, "Each test beside its chance level.")


def _figure(name: str, *arguments: Any) -> Figure:
    return Figure(name, prose.CAPTIONS[name], partial(_draw, name, *arguments))


def _draw(name: str, *arguments: Any) -> Any:
    from bidsconn_plugins.independence import figures

    return getattr(figures, f"draw_{name}")(*arguments)
