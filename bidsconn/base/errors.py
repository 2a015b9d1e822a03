"""The errors that users meet, the exit code of each, and the checks that they can overrule."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor
from difflib import get_close_matches
from enum import IntEnum
from os import PathLike
from pathlib import Path


class ExitCode(IntEnum):
    """Exit codes recommended for BIDS Apps."""

    OK = 0
    FAILURE = 1
    INVALID_DATASET = 16
    UNKNOWN_LEVEL = 17
    NOTHING_MATCHED = 18
    USAGE = 64
    BAD_DATA = 65
    MISSING_INPUT = 66
    CANNOT_CREATE = 73
    IO = 74
    TEMPORARY = 75
    INTERRUPTED = 130


class BidsconnError(Exception):
    """A failure that the user can mend, shown as file, cause and remedy, with no traceback.

    Parameters
    ----------
    cause : str
        What is wrong, as a clause in lower case.
    remedy : str
        What to do about it, as a sentence.
    path : path-like, optional
        The file or folder at fault.
    code : int, optional
        The command's exit code, in place of that of the class.

    Examples
    --------
    >>> print(DataError("it has 3 rows", "Give one per region.", path="sc.tsv"))
    sc.tsv: it has 3 rows. Give one per region.
    """

    code = ExitCode.FAILURE

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        path: str | PathLike[str] | None = None,
        code: ExitCode | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.path = path
        self.code = code or self.code

    def __str__(self) -> str:
        where = f"{self.path}: " if self.path else ""
        return f"{where}{self.cause.rstrip('.')}. {self.remedy}".strip()


class UsageError(BidsconnError):
    """An option is unknown, malformed or at odds with another. The exit code is 64."""

    code = ExitCode.USAGE


class DataError(BidsconnError):
    """An input cannot be used as it is. The exit code is 65."""

    code = ExitCode.BAD_DATA


class MissingInputError(BidsconnError):
    """An input is absent or cannot be opened."""

    code = ExitCode.MISSING_INPUT


class PluginError(BidsconnError):
    """A plugin failed to load, raised, or returned something unusable."""


class Skip(BidsconnError):
    """The data do not allow this step. That is reported, and is no failure.

    An analysis raises it when a precondition is not met; a reader, to exclude a run for motion.
    """

    code = ExitCode.BAD_DATA


class Lacking(Skip):
    """Data were asked for that someone lacks, as happens when a need is not declared."""


class Confounded(Skip):
    """What is adjusted for by default nearly determines the variable under test, `column`."""

    def __init__(self, cause: str, remedy: str = "", column: str = "") -> None:
        super().__init__(cause, remedy)
        self.column = column


def suggest(name: str, choices: Iterable[str]) -> str:
    """Word the remedy for an unknown name: the nearest choice, else the choices.

    Parameters
    ----------
    name : str
        What the user wrote. Letter case is ignored.
    choices : iterable of str
        The names that exist.

    Returns
    -------
    str
        A sentence, for the `remedy` of an error.

    Examples
    --------
    >>> suggest("peerson", ["pearson", "partial"])
    "Did you mean 'pearson'?"
    """
    known = {choice.lower(): choice for choice in sorted(choices)}
    if nearest := get_close_matches(name.lower(), known, n=1):
        return f"Did you mean '{known[nearest[0]]}'?"
    return f"Choose from: {some(known.values(), 20)}." if known else "There are none to choose."


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names, and count the rest.

    Parameters
    ----------
    names : iterable
        The things to list.
    most : int
        How many to name.

    Returns
    -------
    str
        The list, for a message.

    Examples
    --------
    >>> some("abcde", most=2)
    'a, b and 3 more'
    """
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def explain(error: Exception) -> BidsconnError:
    """Give any exception a message and an exit code that are fit for users."""
    if isinstance(error, BidsconnError):
        return error
    if foreign := owned_by_another(error):
        return foreign
    if isinstance(error, OSError) and error.strerror:
        missing = isinstance(error, FileNotFoundError)
        return BidsconnError(
            error.strerror,
            "Check the path, its permissions and the free space, then run the command again.",
            path=error.filename,
            code=ExitCode.MISSING_INPUT if missing else ExitCode.IO,
        )
    if isinstance(error, MemoryError | BrokenExecutor):
        return BidsconnError(
            "a worker was killed or ran out of memory",
            "Give the job more memory or lower --nprocs, and run it again: what is done is kept.",
            code=ExitCode.TEMPORARY,
        )
    return BidsconnError(f"{type(error).__name__}: {error}", "The log has the traceback.")


def owned_by_another(error: Exception) -> BidsconnError | None:
    """The error to show if a write was refused because its place is another user's."""
    if not isinstance(error, PermissionError) or not isinstance(error.filename, str | Path):
        return None
    wanted = Path(error.filename).absolute()
    place = next(filter(os.path.exists, (wanted, *wanted.parents)))
    owner, user = place.stat().st_uid, os.geteuid()
    if owner == user or not os.access(place, os.R_OK):  # what was refused may then be a read
        return None
    name = "root" if owner == 0 else f"ID {owner}"
    return BidsconnError(
        f"it cannot be written, as it belongs to another user ({name}; this runs as ID {user})",
        "Give an output folder of your own. If Docker made this one, take it back with "
        '`sudo chown -R "$(id -u):$(id -g)" OUTPUT_DIR`. To prevent that, make the folder before '
        '`docker run`, and give that --user "$(id -u):$(id -g)".',
        path=place,
        code=ExitCode.CANNOT_CREATE,
    )


def exit_code(codes: Iterable[int]) -> int:
    """The code of a run with these failures: the one that they share, else the general one."""
    distinct = set(codes) or {ExitCode.OK}
    return int(distinct.pop() if len(distinct) == 1 else ExitCode.FAILURE)


# What each name of ``--accept`` lets through.
CHECKS: dict[str, str] = {
    "duplicates": "two people with the same FC or SC",
    "fc-distance": "FC that does not fall with the distance between regions",
    "fc-values": "correlations beyond ±1, or many of them next to it",
    "ids": "IDs that match only without the punctuation between their digits",
    "levels": "levels of a factor that look like one level spelt two ways",
    "missing-codes": "a value such as 99 or -1 that lies far from the rest of its column",
    "negative-sc": "SC with large negative weights, such as logarithms",
    "region-order": "a person whose FC or SC has none of the pattern that the others share",
    "row-order": "files without region names, in the row order of a table not sorted by index",
    "scale": "a person whose SC is on another scale than the others'",
    "sc-distance": "SC that does not fall with the distance between regions",
    "atlas-version": "people whose atlases have one name, and different regions or images",
    "denoising": "series that were denoised in different ways, or by different pipelines",
    "tractography": "structural matrices from different workflows",
    "training-people": "people whom a stored model was trained on, among those it is applied to",
    "unwarped-atlas": "matrices of a QSIRecon or QSIPrep release that did not warp the atlas",
    "unlisted-labels": "MRtrix's matrices of a label image that has labels which its table lacks",
}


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
        self.check = check

    def leaving_out(self, id: str) -> DataError:
        """The fault to report where the doubt costs one person, and the run goes on."""
        return DataError(f"{id} is left out, as {self.cause}", self.remedy)


def check_names(accepted: Iterable[str]) -> None:
    """Refuse a name that no check has."""
    for name in accepted:
        if name not in CHECKS:
            raise UsageError(f"--accept knows no check '{name}'", suggest(name, CHECKS))
