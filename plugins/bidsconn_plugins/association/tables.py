"""The summary, tables and matrices of the association analysis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bidsconn import Regions, Result, Table, edge_indices, to_matrix
from bidsconn.stats import significant
from bidsconn_plugins.association.comparisons import Comparison
from bidsconn_plugins.association.resampling import Tests

TOP_EDGES = 200

_TESTS = {
    "n": "People with a value",
    "effect": "Adjusted effect, in the feature's unit",
    "effect_low": "Lower end of its 95% interval",
    "effect_high": "Upper end of its 95% interval",
    "d": "Effect in residual standard deviations; for a quantity, per standard deviation of it",
    "d_low": "Lower end of its 95% interval",
    "d_high": "Upper end of its 95% interval",
    "t": "t with a standard error that allows unequal variances",
    "p": "Two-sided p-value, uncorrected",
    "q": "False discovery rate at which it is significant",
    "p_max": "P-value corrected for the family-wise error by the largest |t|",
}
_ON_LOGS = {
    "effect": "Adjusted effect on the natural logarithm",
    "t": "t of the part of the effect that unequal spread does not explain",
}
_RATIOS = {
    "ratio": "The effect as a ratio of geometric means, after an offset where there are zeros",
    "ratio_low": "Lower end of its 95% interval",
    "ratio_high": "Upper end of its 95% interval",
}
_EXTRA = {
    "network": "Its network of edges above the threshold; 1 is the largest",
    "p_network": "That network's p-value, corrected for the family-wise error",
    "icc": "Test-retest consistency, ICC(3,1), {}",
    "icc_low": "Lower end of its 95% interval",
    "icc_high": "Upper end of its 95% interval",
    "icc_agreement": "Test-retest absolute agreement, ICC(2,1), {}",
}


def name_of(comparison: Comparison) -> str:
    """A name for its files, such as ``couplingRegionalChangePostop``."""
    first, *words = comparison.name.replace("_", ".").split(".")
    words += [comparison.question, comparison.session] * bool(comparison.session)
    return first + "".join(word.capitalize() for word in words)


def column_names(comparison: Comparison, regions: Regions, columns: np.ndarray) -> list[str]:
    """Name some of a feature's columns."""
    if comparison.kind == "edge":
        first, second = edge_indices(len(regions))
        return [f"{regions[first[edge]]} – {regions[second[edge]]}" for edge in columns]
    names = regions if comparison.kind == "regional" else [comparison.name]
    return [names[column] for column in columns]


def reliability_basis(comparison: Comparison) -> str:
    """Words that say whether the phenotype was removed before the ICC."""
    if comparison.icc_without:
        return f"after removing the effect of {comparison.icc_without}"
    return "with no phenotype removed"


def _ratios(tests: Tests) -> dict[str, np.ndarray]:
    with np.errstate(over="ignore"):
        return {key: np.exp(tests[key.replace("ratio", "effect")]) for key in _RATIOS}


def _scale(comparison: Comparison) -> str:
    return "log" if comparison.is_log else "raw"


def outcome(comparison: Comparison) -> dict[str, Any]:
    """The figures that sum up one comparison."""
    tests, means = comparison.tests, comparison.mean_tests
    strongest = np.nan_to_num(np.abs(means["t"][:, 0])).argmax()
    values = {
        "scale": _scale(comparison),
        "n": comparison.model.design.n,
        "n_tests": int(np.isfinite(tests["p"]).sum()),
        "max_t": np.nanmax(np.abs(tests["t"])),
        "max_t_null": tests.maxima.mean(axis=1).max(),
        "p": np.nanmin(tests["p_max"]),
        "tests_significant": int(significant(tests["q"]).sum()),
        "mean_contrast": comparison.model.contrasts[strongest].label,
        **{f"mean_{key}": means[key][strongest, 0] for key in ("effect", "d", "d_low", "d_high")},
        "mean_p": means["p_max"][strongest, 0],
    }
    if comparison.is_log:
        values |= {f"mean_{key}": ratios[strongest, 0] for key, ratios in _ratios(means).items()}
    if comparison.kind == "edge":
        values["network_edges"] = int((tests["network"] == 1).sum(axis=1).max())
        values["network_p"] = np.nan_to_num(tests["p_network"], nan=1).min()
    if comparison.reliability:
        icc = comparison.reliability["icc"]
        values["icc"] = np.nanmedian(icc) if np.isfinite(icc).any() else None
        values["icc_without"] = comparison.icc_without or None
    return values


def summary(found: Sequence[Comparison], phenotype: str | None) -> dict[str, Any]:
    """The first comparison at the top level, and all of them under ``comparisons``."""
    outcomes = [
        {"feature": one.name, "question": one.question, "session": one.session or None}
        | outcome(one)
        for one in found
    ]
    return {"phenotype": phenotype, **outcomes[0], "comparisons": outcomes}


def overall(found: Sequence[Comparison]) -> Table:
    """The test of each feature's mean over regions or edges."""
    keys = [key for key in _TESTS if key != "q"]
    rows = [
        (
            one.name,
            one.question,
            one.session,
            contrast.label,
            one.model.design.n,
            *(one.mean_tests[key][row, 0] for key in keys[1:]),
            _scale(one),
            *(
                ratios[row, 0] if one.is_log else None
                for ratios in _ratios(one.mean_tests).values()
            ),
        )
        for one in found
        for row, contrast in enumerate(one.model.contrasts)
    ]
    columns = {
        "feature": "Feature",
        "question": "Its relation to the phenotype, its change, or the change's relation to it",
        "session": "The session that it is compared with",
        "contrast": "What the effect is of",
        **{key: _TESTS[key] for key in keys},
        "scale": "On the log scale, the effect is on the mean's logarithm, and t allows for spread",
        **_RATIOS,
    }
    return Table(rows, columns, "Each feature as a whole: its mean over regions or edges")


def add_details(result: Result, comparison: Comparison, regions: Regions) -> None:
    """Add a table per contrast, and for edges also the whole matrices."""
    contrasts, names = comparison.model.contrasts, np.array(regions.names)
    for row, contrast in enumerate(contrasts):
        name = name_of(comparison) + f"Contrast{row + 1}" * (len(contrasts) > 1)
        data = {key: values[row] for key, values in comparison.tests.values.items()}
        data |= comparison.reliability | {"n": data["n"].astype(int)}
        if comparison.is_log:
            data |= {key: ratios[row] for key, ratios in _ratios(comparison.tests).items()}
        columns = _describe(comparison, data)
        caption = f"{comparison.description}: {contrast.label}"
        if comparison.question == "interaction":
            caption = f"Change to session {comparison.session} in {caption}"
        if comparison.kind == "regional":
            maps = tuple(key for key in ("d", "t", "icc") if key in data)
            data["region"], columns = names, {"region": "Region"} | columns
            result.tables[name] = Table(data, columns, caption, maps)
        elif comparison.kind == "edge":
            for key in (key for key in ("effect", "t", "q", "icc") if key in data):
                result.matrices[name + key.capitalize()] = to_matrix(data[key], np.nan)
            caption += f". The {TOP_EDGES} strongest edges, and all that are significant"
            result.tables[name] = _edges(data, columns, names, caption)
        elif comparison.reliability:
            result.tables[name] = Table(data, columns, caption)


def _describe(comparison: Comparison, data: dict[str, np.ndarray]) -> dict[str, str]:
    columns = _TESTS | _ON_LOGS | _RATIOS if comparison.is_log else _TESTS
    basis = reliability_basis(comparison)
    return columns | {key: words.format(basis) for key, words in _EXTRA.items() if key in data}


def _edges(
    data: dict[str, np.ndarray], columns: dict[str, str], names: np.ndarray, caption: str
) -> Table:
    order = np.argsort(-np.abs(data["t"]))[: np.isfinite(data["t"]).sum()]
    passed = significant([data[key] for key in ("q", "p_max", "p_network")]).any(axis=0)
    rows = order[passed[order] | (np.arange(len(order)) < TOP_EDGES)]
    first, second = edge_indices(len(names))
    ends = {"region_1": names[first[rows]], "region_2": names[second[rows]]}
    return Table(
        ends | {key: values[rows] for key, values in data.items()},
        {"region_1": "One region", "region_2": "The other"} | columns,
        caption,
    )
