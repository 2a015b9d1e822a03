"""The `quality` analysis."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bidsconn import (
    SMALL_R,
    Cohort,
    Context,
    Figure,
    Finding,
    Result,
    Skip,
    Table,
    to_edges,
    to_matrix,
)
from bidsconn.stats import PermutationTest
from bidsconn_plugins.quality import Options
from bidsconn_plugins.quality.qcfc import qc_fc

if TYPE_CHECKING:
    import matplotlib.figure

LEAST_DOF = 4


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Describe motion, and test whether FC follows it."""
    spellings = [name for name in cohort.phenotypes if str(name).casefold() == "mean_fd"]
    column = max(spellings, default=None)  # the one in lower case, if there are several
    if column is None or cohort.factor(column) is not None:
        raise Skip("head motion is unknown", "Add a column mean_fd to the phenotypes.")
    motion = cohort.phenotypes[column].to_numpy(float)
    motion = np.where(motion < 0, np.nan, motion)  # a code for "missing", such as -9999
    known = np.isfinite(motion)
    if not known.any():
        raise Skip("head motion is unknown", "Fill the column mean_fd of the phenotypes.")
    columns = {"participant_id": "Participant", "mean_fd": "Mean framewise displacement, in mm"}
    table = Table({"participant_id": cohort.ids, "mean_fd": motion}, columns, "Head motion")
    result = Result({"mean_fd": np.median(motion[known])}, {"motion": table})
    result.left_out = dict.fromkeys(
        np.array(cohort.ids)[~known].tolist(), f"no value for '{column}'"
    )
    for name in ("qcfc", "distance_r"):
        result.summary |= dict.fromkeys([name, f"{name}_null", f"{name}_p"])
    lengths = None if cohort.regions.distances is None else to_edges(cohort.regions.distances)
    moved, found = motion[known], None
    histogram = Figure("motion", "Head motion.", lambda: _draw(moved, None, None))
    try:
        design = cohort.design_for(column).take(known)
    except Skip as skip:
        return replace(result, figures=[histogram], notes=[f"QC-FC was not tested: {skip}"])
    if design.dof >= LEAST_DOF and design.residualize(moved).std() > 1e-7 * moved.max():
        orders = design.permutations(options.permutations, context.rng("qcfc"))
        found = qc_fc(cohort.fc.edges, motion, lengths, design, orders)
    if found is None or np.isnan(found.r).all():
        result.notes.append(
            "QC-FC needs five people whose motion and FC vary beyond any sites and covariates."
        )
        result.figures.append(histogram)
        return result

    size = PermutationTest.of(found.size)
    result.summary |= {"qcfc": size.value, "qcfc_null": size.null, "qcfc_p": size.p}
    label = "Trace of head motion in FC (mean absolute QC-FC correlation)"
    result.findings.append(
        Finding(label, size.value, size.null, size.p, detail="Less is better.", harmful=True)
    )
    if np.isfinite(found.distance_r[0]):
        r, trend = found.distance_r[0], PermutationTest.of(found.distance_r, two_sided=True)
        result.summary |= {"distance_r": r, "distance_r_null": trend.null, "distance_r_p": trend.p}
        label = "Correlation of QC-FC with distance"
        result.findings.append(
            Finding(label, r, trend.null, trend.p, small_below=SMALL_R, harmful=True)
        )
    else:
        result.notes.append("QC-FC was not related to distance: that needs region coordinates.")
    result.matrices["qcfc"] = to_matrix(found.r, np.nan)
    caption = "Head motion, and each edge's correlation with it across people (QC-FC)."
    result.figures.append(Figure("motion", caption, lambda: _draw(moved, found.r, lengths)))
    result.methods = (
        f"Residual motion artefact was assessed in {known.sum()} people by correlating each edge "
        f"with mean framewise displacement (QC-FC), against {options.permutations} Freedman-Lane "
        f"permutations of people. {design.describe()}"
    ).strip()
    return result


def _draw(
    motion: np.ndarray, r: np.ndarray | None, lengths: np.ndarray | None
) -> matplotlib.figure.Figure:
    from bidsconn import plotting

    figure, panels = plotting.subplots(1, 1 + (r is not None) + (lengths is not None))
    panels[0].hist(motion, 20)
    panels[0].set(xlabel="Mean framewise displacement (mm)", ylabel="People")
    if r is not None:
        panels[1].hist(r[~np.isnan(r)], 40, histtype="stepfilled")
        panels[1].set(xlabel="QC-FC correlation", ylabel="Edges")
    if r is not None and lengths is not None:
        known = ~np.isnan(r)
        plotting.scatter(panels[2], lengths[known], r[known], "Distance (mm)", "QC-FC correlation")
    return figure
