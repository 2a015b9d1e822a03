"""Keeps data that were made in different ways out of one cohort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from bidsconn.derivatives.record import SERIES, Entry, Step
from bidsconn.derivatives.storage import fingerprint
from bidsconn.errors import DataError, some


def unlike(
    entries: Mapping[str, list[Entry]], origins: Mapping[str, Step], accept: Collection[str]
) -> dict[str, str]:
    """Reasons to leave out people whose series came another way than most people's did.

    Series whose making is not recorded are taken on trust.
    """
    ways = {
        (id, step.reader, fingerprint(step.options))
        for id, own in entries.items()
        for entry in own
        if entry.measure == SERIES and (step := origins[entry.path]).options
    }
    if not ways:
        return {}
    usual = Counter(way[1:] for way in sorted(ways)).most_common(1)[0][0]
    others = {id: reader for id, reader, options in sorted(ways) if options != usual[1]}
    if odd := [id for id, reader in others.items() if reader == usual[0]]:
        raise DataError(
            f"the series of {some(odd)} were made with other options than the rest",
            "Run the participant level with the same options for everyone.",
        )
    return {id: f"series from {reader}, not {usual[0]}" for id, reader in others.items()}
