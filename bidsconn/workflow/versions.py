"""Tells when code has changed, so that results are not reused across an edit or an upgrade."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path

from bidsconn.derivatives.dataset import software
from bidsconn.derivatives.storage import digest, fingerprint
from bidsconn.plugin.records import Analysis, Measure, Reader
from bidsconn.plugin.registry import installed


def code_version(*records: Reader | Measure | Analysis) -> str:
    """A fingerprint of the core and of the plugins that provide these records."""
    registry = installed()
    modules = [registry.modules.get(registry.provider(record), "") for record in records]
    packages = sorted({"bidsconn", *(module.partition(".")[0] for module in modules)})
    return fingerprint(software(), [_sources(package) for package in packages])


@cache
def _sources(package: str) -> str:
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None:
        return ""
    path = Path(file)
    files = sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]
    return fingerprint([digest(source) for source in files])
