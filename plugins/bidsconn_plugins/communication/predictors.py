"""The matrices that FC is regressed on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsconn_plugins.communication.measures import Network
from bidsconn_plugins.communication.regression import standardized

LABELS = {
    "direct": "direct SC",
    "communicability": "communicability",
    "shortestpath": "shortest paths",
    "searchinformation": "search information",
    "firstpassage": "first-passage time",
    "flowgraph": "the flow graph",
    "navigation": "navigation",
    "strength": "node strengths alone",
    "distance": "distance",
    "proximity": "1 / distance",
    "best": "the best predictor",
    "pair": "the best pair",
    "multilinear": "the multilinear model",
    "eigenmodes": "the eigenmode mapping",
    "group_mean": "others' mean FC",
}
BASELINES = ("strength", "distance", "proximity", "group_mean")


@dataclass(frozen=True)
class Predictors:
    """Those that the data allow: without `distances`, none that needs them."""

    distances: np.ndarray | None
    flow_time: float

    @property
    def structural(self) -> list[str]:
        """The names of those that come from a person's SC."""
        names = ["direct", "communicability", "shortestpath", "searchinformation", "firstpassage"]
        return [*names, "flowgraph"] + ["navigation"] * (self.distances is not None)

    @property
    def names(self) -> list[str]:
        """The structural ones, and then the baselines: node strengths, and geometry."""
        return [*self.structural, "strength", *self._geometry]

    def compute(self, name: str, network: Network) -> np.ndarray:
        """One predictor, `standardized`."""
        if name in self._geometry:
            return self._geometry[name]
        if name == "navigation" and self.distances is not None:
            return standardized(network.navigation(self.distances))
        methods = {
            "direct": lambda: network.weights,
            "strength": network.joint_strength,
            "communicability": lambda: network.communicability(network.spectrum),
            "shortestpath": network.shortest_path,
            "searchinformation": network.search_information,
            "firstpassage": network.first_passage,
            "flowgraph": lambda: network.flow_graph(self.flow_time, network.spectrum),
        }
        return standardized(methods[name]())

    @cached_property
    def _geometry(self) -> dict[str, np.ndarray]:
        if self.distances is None:
            return {}
        least = self.distances.min(where=self.distances > 0, initial=np.inf)
        return {
            "distance": standardized(self.distances),
            "proximity": standardized(1 / np.maximum(self.distances, least)),
        }
