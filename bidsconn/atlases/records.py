"""An atlas with several images, whose table and centres are read only if they are used."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bidsconn.atlases.images import is_cifti
from bidsconn.model.regions import Atlas, Regions


@dataclass(frozen=True)
class Copy:
    """One image of an atlas. Its `space` is None where nothing names it."""

    path: Path
    space: str | None = None

    @property
    def cifti(self) -> bool:
        """Whether it is a dlabel."""
        return is_cifti(self.path)


@dataclass(frozen=True)
class ImageAtlas(Atlas):
    """An atlas with all its `copies`, by space and format, and the file that names its regions."""

    copies: tuple[Copy, ...] = ()
    table: Path | None = None


def copies_of(atlas: Atlas) -> tuple[Copy, ...]:
    """The images of any atlas, best first."""
    if isinstance(atlas, ImageAtlas) and atlas.copies:
        return atlas.copies
    return (Copy(atlas.image, atlas.space),) if atlas.image else ()


def table_of(atlas: Atlas) -> Path | None:
    """The file that names an atlas's regions, if that is known."""
    return atlas.table if isinstance(atlas, ImageAtlas) else None


class LazyRegions(Regions):
    """Regions that are `read` on first use, and `placed` only when their positions are used."""

    def __init__(self, read: Callable[[], Regions], place: Callable[[Regions], Regions]) -> None:
        self._read, self._place = read, place

    @cached_property
    def _listed(self) -> Regions:
        return self._read()

    @cached_property
    def _placed(self) -> Regions:
        return self._place(self._listed)

    def __getattr__(self, name: str) -> Any:
        if name in ("names", "indices", "lobes"):
            return getattr(self._listed, name)
        if name in ("coordinates", "hemispheres"):
            return getattr(self._placed, name)
        raise AttributeError(name)


def with_positions(regions: Regions, centres: np.ndarray | None, sides: np.ndarray) -> Regions:
    """Fill in what a table lacks. `sides` runs from -1, wholly left, to 1, wholly right."""
    derived = np.select([sides <= -0.8, sides >= 0.8], ["L", "R"], "")
    return Regions(
        regions.names,
        regions.indices,
        hemispheres=derived if regions.hemispheres is None else regions.hemispheres,
        lobes=regions.lobes,
        coordinates=centres if regions.coordinates is None else regions.coordinates,
    )
