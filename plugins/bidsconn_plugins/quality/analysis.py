"""The `quality` analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bidsconn import Cohort, Context, Figure, Finding, Result, Skip, Table, to_edges, to_matrix
from bidsconn.stats import permutation_p
from bidsconn_plugins.quality import Options
from bidsconn_plugins.quality.qcfc import qc_fc

if TYPE_CHECKING:
    import matplotlib.figure

LEAST_DOF = 4


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Describe motion, and test whether FC follows it."""
    if "mean_fd" not in cohort.phenotypes or cohort.factor("mean_fd") is not None:
        raise Skip("head motion is unknown", "Add a column mean_fd to the phenotypes.")
    motion = cohort.phenotypes["mean_fd"].to_numpy(float)
    known = np.isfinite(motion)
    if not known.any():
        raise Skip("head motion is unknown", "Fill the column mean_fd of the phenotypes.")
    columns = {"participant_id": "Participant", "mean_fd": "Mean framewise displacement, in mm"}
    table = Table({"participant_id": cohort.ids, "mean_fd": motion}, columns, "Head motion")
    result = Result({"mean_fd": np.median(motion[known])}, {"motion": table})
    result.summary |= dict.fromkeys(["qcfc", "qcfc_null", "qcfc_p", "distance_r", "distance_r_p"])
    motion, design = motion[known], cohort.design.take(known)
    if design.dof < LEAST_DOF or design.residualize(motion).std() <= 1e-9 * motion.max():
        result.notes.append(
            "QC-FC needs more people, and motion that varies beyond the covariates."
        )
        result.figures.append(Figure("motion", "Head motion.", lambda: _draw(motion, None, None)))
        return result

    lengths = None if cohort.regions.distances is None else to_edges(cohort.regions.distances)
    edges = cohort.fc.edges if known.all() else cohort.fc.edges[known]
    orders = design.permutations(options.permutations, context.rng("qcfc"))
    found = qc_fc(edges, motion, lengths, design, orders)
    size, null = found.size[0], found.size[1:]
    p = permutation_p(size, null)
    result.summary |= {"qcfc": size, "qcfc_null": null.mean(), "qcfc_p": p}
    label = "Trace of head motion in FC (mean absolute QC-FC correlation)"
    result.findings.append(Finding(label, size, null.mean(), p, detail="Less is better."))
    if found.distance_r is not None:
        r, null = found.distance_r[0], found.distance_r[1:]
        p = permutation_p(abs(r), np.abs(null))
        result.summary |= {"distance_r": r, "distance_r_p": p}
        result.findings.append(Finding("Correlation of QC-FC with distance", r, null.mean(), p))
    result.matrices["qcfc"] = to_matrix(found.r, np.nan)
    caption = "Head motion, and each edge's correlation with it across people (QC-FC)."
    result.figures.append(Figure("motion", caption, lambda: _draw(motion, found.r, lengths)))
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
        panels[1].hist(r, 40, histtype="stepfilled")
        panels[1].set(xlabel="QC-FC correlation", ylabel="Edges")
    if r is not None and lengths is not None:
        plotting.scatter(panels[2], lengths, r, "Distance (mm)", "QC-FC correlation")
    return figure
