"""Draws the null of a statistic, and in large cohorts stops once the answer is plain."""

from __future__ import annotations

import numpy as np

from bidsconn import Context
from bidsconn.stats import Design, PermutationTest, permutation_p, tail_p
from bidsconn_plugins.independence.statistics import Statistics

# In pairs of people visited: the work before any early stop, and that of one task.
FIRST_WORK, TASK_WORK = 3e8, 2e7
LEAST_DRAWS, MOST_PER_TASK = 200, 250
ENOUGH_EXCEEDANCES = 40


def permutation_test(
    statistics: Statistics, design: Design, permutations: int, context: Context
) -> list[PermutationTest]:
    """Test each statistic, doubling the draws until there are `permutations` or all are settled.

    One is settled when many draws exceed it, or when by the fitted tail of its null none of the
    remaining draws would; its p-value is then the smallest that `permutations` could give.
    """
    pairs = design.n * (design.n - 1) / 2
    step = int(np.clip(TASK_WORK / pairs, 1, MOST_PER_TASK))
    observed = statistics(np.arange(design.n)[None])[0]
    null, goal = np.empty((0, len(observed))), max(LEAST_DRAWS, int(FIRST_WORK / pairs))

    def draw(task: tuple[int, int]) -> np.ndarray:
        start, count = task
        return statistics(design.permutations(count, context.rng("people", start)))

    while True:
        goal = min(goal, permutations)
        tasks = [(start, min(step, goal - start)) for start in range(len(null), goal, step)]
        null = np.vstack([null, *context.map(draw, tasks, threads=True)])
        # Sums are in single precision, so draws that come this close are ties.
        lowered = observed - 1e-5 * np.abs(null).max(axis=0)
        p = permutation_p(lowered, null)
        if goal == permutations:
            break
        unreachable = tail_p(lowered, null) < 1e-3 / permutations
        if (unreachable | (p * goal > ENOUGH_EXCEEDANCES)).all():
            p = np.where(unreachable, 1 / (permutations + 1), p)
            break
        goal *= 2
    return [
        PermutationTest(float(v), d, float(q)) for v, d, q in zip(observed, null.T, p, strict=True)
    ]
