"""Statistics that every analysis shares, on plain arrays. This package and its modules are public.

The basics can be imported from here. The rest, some of which needs compiled code or SciPy, is
imported from its module:

- `descriptive`: z-scores, unit vectors, Pearson's r, ranks, the ROC curve
- `means`: standard errors and intervals of means over people and families
- `design`: covariates, sites and families; exchangeability blocks and folds
- `matching`: permutation within strata of similar covariates
- `combat`: harmonisation of sites
- `permutation`, `pvalues`: permutation tests, tail fits, FDR and Holm's correction
- `dependence`: partial correlation, HSIC and mutual information across people
- `consensus`: thresholding, consensus edges and regional strengths
- `masking`: FC summed over each person's own structural edges
- `graph`: degree, clustering, closeness, efficiency and shortest paths
- `centrality`, `communities`, `rewiring`: a graph's hubs, its modules, and its null model
- `geometry`, `spatial`: distance trends, and spatial nulls from Moran eigenvectors
- `controls`: everyone's connectivity made as poor as the poorest's
- `networks`: means within and between networks, and segregation
- `maps`: the correlation of two regional maps, against a spatial null
- `wiring`: the test that a relation across people is not due to regions' sizes
- `learning`: nested cross-validation of ridge models on connectomes, and their nulls
- `references`: BibTeX entries that several analyses cite
"""

from bidsconn.stats.consensus import strongest
from bidsconn.stats.descriptive import (
    auc,
    coarse,
    defined_mean,
    fisher_z,
    pearson,
    pearson_weights,
    rank,
    roc,
    unit_centred,
    unit_length,
    zscore,
)
from bidsconn.stats.design import Design
from bidsconn.stats.maps import MapComparison, compare_maps
from bidsconn.stats.permutation import PermutationTest, permutation_test
from bidsconn.stats.pvalues import fdr, holm, max_statistic_p, permutation_p, significant, tail_p

__all__ = [
    "Design",
    "MapComparison",
    "PermutationTest",
    "auc",
    "coarse",
    "compare_maps",
    "defined_mean",
    "fdr",
    "fisher_z",
    "holm",
    "max_statistic_p",
    "pearson",
    "pearson_weights",
    "permutation_p",
    "permutation_test",
    "rank",
    "roc",
    "significant",
    "strongest",
    "tail_p",
    "unit_centred",
    "unit_length",
    "zscore",
]
