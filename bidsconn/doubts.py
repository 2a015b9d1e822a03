"""The checks that refuse doubtful data, and that a user who knows better can overrule by name."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike

from bidsconn.errors import DataError, UsageError, suggest

# What each name of ``--accept`` lets through.
CHECKS: dict[str, str] = {}


class Doubtful(DataError):
    """Data that are probably wrong. The remedy ends with the option that overrules the `check`."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        check: str = "",
        *,
        path: str | PathLike[str] | None = None,
    ) -> None:
        overrule = f" If they are right as they are, give --accept {check}." if check else ""
        super().__init__(cause, f"{remedy}{overrule}".strip(), path=path)


def check_names(accepted: Iterable[str]) -> None:
    """Refuse a name that no check has."""
    for name in accepted:
        if name not in CHECKS:
            raise UsageError(f"--accept knows no check '{name}'", suggest(name, CHECKS))
