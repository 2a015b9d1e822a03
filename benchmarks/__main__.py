"""Prints the tables of the performance page: ``python -m benchmarks [MODULE ...]``.

It needs the extra ``benchmarks``, MRtrix3, and BIDSCONN_TEST_DATA.
"""

import sys
from importlib import import_module

from benchmarks.timing import show

MODULES = (
    *("participants", "tables", "images", "tractograms"),
    *("association", "graph", "gradients", "prediction", "classification"),
    *("coupling", "communication", "independence", "lasso", "deconvolution", "figures"),
    "study",
)

modules = (import_module(f"benchmarks.{name}") for name in sys.argv[1:] or MODULES)
show(row for module in modules for row in module.rows())
