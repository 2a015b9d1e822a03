"""``bidsconn atlases list | fetch NAME ...``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from bidsconn.atlases.catalogue import ENTRIES, cache_folder, require_entry


def configure(parser: ArgumentParser) -> None:
    """Add the command's arguments."""
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show the atlases that can be fetched, and which are cached")
    fetch = actions.add_parser("fetch", help="download atlases into the cache, BIDSCONN_CACHE")
    fetch.add_argument("names", nargs="+", metavar="NAME", help="as `atlases list` shows them")


def run(arguments: Namespace) -> int:
    """List or fetch atlases."""
    if arguments.action == "list":
        _list()
        return 0
    from bidsconn.atlases.fetch import fetch

    for entry in [require_entry(name) for name in arguments.names]:
        for sentence in fetch(entry):
            print(sentence)
    return 0


def _list() -> None:
    rows = [("Name", "Regions", "Cached", "Licence", "Description")]
    for entry in ENTRIES:
        cached = "yes" if entry.cached else "no"
        rows.append((entry.name, str(entry.size), cached, entry.license, entry.description))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"\nThe cache is {cache_folder()}; set BIDSCONN_CACHE to use another.")
