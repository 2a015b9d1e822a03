"""The part of the analysis that infers one network per group and compares the two."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bidsconn import (
    ALPHA,
    SMALL_D,
    Cohort,
    Context,
    Figure,
    Finding,
    Groups,
    Result,
    Skip,
    Table,
    to_edges,
)
from bidsconn.stats import significant
from bidsconn.stats.graph import METRICS, node_metrics
from bidsconn_plugins.deconvolution import Options, figures
from bidsconn_plugins.deconvolution.contrasts import (
    Contrast,
    Lobes,
    contrast_weights,
    permuted_differences,
)
from bidsconn_plugins.deconvolution.networks import graphs_of
from bidsconn_plugins.deconvolution.pooling import Pool

KEYS = ("combos_significant", "combos_p")
LEAST_PER_GROUP = 3
DRAWS_AT_ONCE = 5


def compare(cohort: Cohort, pool: Pool, options: Options, context: Context) -> Result:
    """Test regional graph metrics and the weight of lobes, inferring both networks in each draw."""
    groups, lobes = _named(cohort.groups), Lobes(cohort.regions)
    sizes = np.bincount(groups.labels, minlength=2)
    if sizes.min() < LEAST_PER_GROUP:
        raise Skip(f"each group needs {LEAST_PER_GROUP} people, and one has {sizes.min()}")
    design, rng = cohort.design_for(groups.column), context.rng("groups")
    weights = contrast_weights(groups.labels, design, options.permutations, rng)
    # Both groups are regularised alike, as the smaller needs.
    mean, dof = pool.mean(), pool.dof(sizes.min())
    offsets = np.array([-sizes[1], sizes[0]]) / sizes.sum()
    solve = cohort.solver(options.measure)

    def networks(contrast: np.ndarray) -> list[np.ndarray]:
        return [solve(pool.covariance(mean + side * contrast) | {"dof": dof}) for side in offsets]

    def describe(graph: np.ndarray) -> np.ndarray:
        metrics = node_metrics(graph, weighted=options.weighted)
        return np.concatenate([metrics.ravel(), lobes.shares(to_edges(graph))])

    def draw(block: np.ndarray) -> np.ndarray:
        pairs = (graphs_of(networks(row), options.density) for row in pool.combine(block))
        return np.array([describe(other) - describe(reference) for reference, other in pairs])

    def draw_all(rows: np.ndarray) -> np.ndarray:
        blocks = np.split(rows, range(DRAWS_AT_ONCE, len(rows), DRAWS_AT_ONCE))
        return np.vstack(context.map(draw, blocks, "group permutations"))

    inferred = networks(pool.combine(weights[0]))
    graphs = graphs_of(inferred, options.density)
    observed = np.array([describe(graph) for graph in graphs])
    count, has_lobes = len(METRICS) * len(cohort.regions), len(lobes.names) > 1
    families = [slice(count)] + [slice(count, -1), slice(-1, None)] * has_lobes
    difference = observed[1] - observed[0]
    if options.stop_early:
        differences = permuted_differences(draw_all, difference, weights[1:], families)
    else:
        differences = np.vstack([difference, draw_all(weights[1:])])
    combos, drawn = Contrast.of(differences[:, :count]), len(differences) - 1
    if combos.overall.p is None:
        raise Skip("no graph metric changes under permutation", "Lower deconvolution.density.")

    result = _report_combos(cohort, observed[:, :count], combos)
    result.summary |= {"n_reference": sizes[0], "n_other": sizes[1], "group_permutations": drawn}
    result.matrices = dict(zip(("reference", "other"), inferred, strict=True))
    named = dict(zip((groups.reference, groups.other), graphs, strict=True))
    caption = "Each group's inferred network at equal density, and their difference."
    draw_networks = partial(figures.group_networks, named, cohort.regions)
    result.figures.insert(0, Figure("groupNetworks", caption, draw_networks))
    if has_lobes:
        _report_lobes(result, groups, lobes.names, observed[:, count:], differences[:, count:])
    else:
        result.summary |= dict.fromkeys(("local_share_p", "lobes_significant"))
        result.notes.append("The regions have no lobes, so local weight was not compared.")
    density = float(np.mean(to_edges(graphs[0]) > 0))
    result.methods = _methods(cohort, options, density, drawn, has_lobes)
    return result


def _named(groups: Groups) -> Groups:
    """Put the column before codes, as "1 minus 0" says nothing."""
    if not groups.reference.isdecimal():
        return groups
    reference, other = (f"{groups.column} {name}" for name in (groups.reference, groups.other))
    return replace(groups, reference=reference, other=other)


def _methods(cohort: Cohort, options: Options, density: float, drawn: int, has_lobes: bool) -> str:
    groups = _named(cohort.groups)
    first, second = np.bincount(groups.labels)
    lobes = ", and each lobe's local and long-range shares of weight," * has_lobes
    stopped = f" Permuting stopped short of {options.permutations}, as the answer was plain."
    return (
        f"One network per group ({groups.reference}, n = {first}; {groups.other}, n = {second}) "
        f"was inferred by '{options.measure}' from the group's pooled series, and cut to its "
        f"strongest {density:.0%} of pairs. The four regional metrics{lobes} were compared by "
        f"{drawn} permutations of the groups, with both networks inferred again in each, at a "
        f"false discovery rate of {ALPHA}.{stopped * (drawn < options.permutations)} "
        f"{cohort.design_for(groups.column).describe()}"
    ).strip()


def _report_combos(cohort: Cohort, observed: np.ndarray, tests: Contrast) -> Result:
    groups, regions = _named(cohort.groups), cohort.regions
    found, p = significant(tests.z.q), tests.overall.p
    first, second = np.bincount(groups.labels)
    larger = int((found & (tests.z.value > 0)).sum())
    z, passed = tests.z.value.reshape(len(METRICS), -1), found.reshape(len(METRICS), -1)
    keys = {"region": regions.names * len(METRICS), "metric": np.repeat(METRICS, len(regions))}
    about = f"z of {groups.other} minus {groups.reference}"
    tested = np.isfinite(tests.z.q).sum()
    detail = f"{found.sum()} of {tested} regional metrics differ at FDR {ALPHA}"
    if found.any():
        detail += f", {larger} of them larger in {groups.other}"
    return Result(
        summary={"combos_significant": found.sum(), "combos_larger": larger, "combos_p": p},
        tables={
            "combos": _table(keys, groups, observed, tests, "Graph metrics of the two networks."),
            "regions": Table(
                {"region": regions.names, **dict(zip(METRICS, z, strict=True))},
                {"region": "Region"} | {metric: f"{about} in {metric}" for metric in METRICS},
                "Standardised group differences.",
                maps=METRICS,
            ),
        },
        figures=[
            Figure(
                "metrics",
                "Each region's graph metrics in the two groups. Coloured regions pass FDR 0.05.",
                partial(figures.metrics, groups, observed.reshape(2, *z.shape), passed),
            ),
            Figure(
                "metricMaps",
                f"Graph metrics: {about}.",
                partial(figures.metric_maps, regions, z, ", z"),
            ),
        ],
        findings=[
            Finding(
                f"Overall difference between {groups.other} and {groups.reference} in the graph "
                "metrics of their inferred networks (mean z²)",
                tests.overall.value,
                tests.overall.null,
                p,
                "phenotype",
                detail=f"{detail}.",
                across_people=True,
                # What a small Cohen's d in every metric would add to the mean z².
                small_below=SMALL_D**2 * first * second / (first + second),
            )
        ],
    )


def _report_lobes(
    result: Result, groups: Groups, lobes: list[str], observed: np.ndarray, differences: np.ndarray
) -> None:
    """The last column is the share of weight that is local in any lobe."""
    tests, local = Contrast.of(differences[:, :-1]), differences[:, -1]
    p = Contrast.of(local[:, None]).overall.p
    result.summary |= {
        "local_share": local[0],
        "local_share_null": local[1:].mean(),
        "local_share_p": p,
        "lobes_significant": significant(tests.z.q).sum(),
    }
    keys = {"lobe": lobes * 2, "reach": np.repeat(["local", "long-range"], len(lobes))}
    caption = "Shares of each network's weight within a lobe, and between it and other regions."
    result.tables["lobes"] = _table(keys, groups, observed[:, :-1], tests, caption)
    draw = partial(figures.lobes, groups, lobes, observed[:, :-1], significant(tests.z.q))
    result.figures.append(Figure("lobes", f"{caption} Stars pass FDR 0.05.", draw))
    label = f"Share of inferred weight within lobes, {groups.other} minus {groups.reference}"
    result.findings.append(
        Finding(label, local[0], local[1:].mean(), p, across_people=True, small_below=0.01)
    )


def _table(
    keys: dict, groups: Groups, observed: np.ndarray, tests: Contrast, caption: str
) -> Table:
    columns = {
        "reference": f"Value in {groups.reference}",
        "other": f"Value in {groups.other}",
        "chance": "Mean of other minus reference under permutation",
        "z": "Other minus reference, around that mean, in SDs of the permutations",
        "p": "Two-sided permutation p-value; n/a if the difference never varies",
        "q": "Benjamini-Hochberg q-value over this table",
    }
    values = *observed, tests.chance, tests.z.value, tests.z.p, tests.z.q
    data = dict(zip(columns, values, strict=True))
    return Table(keys | data, {key: key.capitalize() for key in keys} | columns, caption)
