"""Functional and structural brain connectivity from BIDS derivatives.

This module, `bidsconn.stats`, `bidsconn.plotting` and `bidsconn.testing` are the public API. Names
are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bidsconn.version import __version__ as __version__

if TYPE_CHECKING:
    from bidsconn.api.folders import open_cohort as open_cohort
    from bidsconn.api.folders import open_layout as open_layout
    from bidsconn.compiled import jit as jit
    from bidsconn.context import Context as Context
    from bidsconn.errors import BidsconnError as BidsconnError
    from bidsconn.errors import DataError as DataError
    from bidsconn.errors import Skip as Skip
    from bidsconn.errors import UsageError as UsageError
    from bidsconn.errors import some as some
    from bidsconn.errors import suggest as suggest
    from bidsconn.files.arrays import read_array as read_array
    from bidsconn.model.cohort import Cohort as Cohort
    from bidsconn.model.cohort import Groups as Groups
    from bidsconn.model.edges import edge_indices as edge_indices
    from bidsconn.model.edges import to_edges as to_edges
    from bidsconn.model.edges import to_matrix as to_matrix
    from bidsconn.model.inputs import Dataset as Dataset
    from bidsconn.model.inputs import Input as Input
    from bidsconn.model.inputs import Matrix as Matrix
    from bidsconn.model.inputs import Request as Request
    from bidsconn.model.inputs import Series as Series
    from bidsconn.model.matrices import Matrices as Matrices
    from bidsconn.model.participant import Participant as Participant
    from bidsconn.model.regions import Atlas as Atlas
    from bidsconn.model.regions import Regions as Regions
    from bidsconn.model.result import SMALL_AUC as SMALL_AUC
    from bidsconn.model.result import SMALL_D as SMALL_D
    from bidsconn.model.result import SMALL_R as SMALL_R
    from bidsconn.model.result import SMALL_R2 as SMALL_R2
    from bidsconn.model.result import Feature as Feature
    from bidsconn.model.result import Figure as Figure
    from bidsconn.model.result import Finding as Finding
    from bidsconn.model.result import Result as Result
    from bidsconn.model.result import Table as Table
    from bidsconn.model.runs import Run as Run
    from bidsconn.plugin.hooks import hookimpl as hookimpl
    from bidsconn.plugin.options import option as option
    from bidsconn.plugin.records import API_VERSION as API_VERSION
    from bidsconn.plugin.records import Analysis as Analysis
    from bidsconn.plugin.records import Measure as Measure
    from bidsconn.plugin.records import Reader as Reader
    from bidsconn.plugin.records import deferred as deferred
    from bidsconn.report.answers import answers as answers
    from bidsconn.simulate.cohort import Simulation as Simulation
    from bidsconn.stats.pvalues import ALPHA as ALPHA

_EXPORTS = {
    "api.folders": ["open_cohort", "open_layout"],
    "compiled": ["jit"],
    "context": ["Context"],
    "errors": ["BidsconnError", "DataError", "Skip", "UsageError", "some", "suggest"],
    "files.arrays": ["read_array"],
    "model.cohort": ["Cohort", "Groups"],
    "model.edges": ["edge_indices", "to_edges", "to_matrix"],
    "model.inputs": ["Dataset", "Input", "Matrix", "Request", "Series"],
    "model.matrices": ["Matrices"],
    "model.participant": ["Participant"],
    "model.regions": ["Atlas", "Regions"],
    "model.result": [
        "SMALL_AUC",
        "SMALL_D",
        "SMALL_R",
        "SMALL_R2",
        "Feature",
        "Figure",
        "Finding",
        "Result",
        "Table",
    ],
    "model.runs": ["Run"],
    "plugin.hooks": ["hookimpl"],
    "plugin.options": ["option"],
    "plugin.records": ["API_VERSION", "Analysis", "Measure", "Reader", "deferred"],
    "report.answers": ["answers"],
    "simulate.cohort": ["Simulation"],
    "stats.pvalues": ["ALPHA"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'bidsconn' has no attribute {name!r}")
        return getattr(import_module(f"bidsconn.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
