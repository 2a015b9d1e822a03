"""``bidsconn plugins``."""

from __future__ import annotations

import argparse
import logging
from dataclasses import fields

from bidsconn.errors import UsageError, exit_code, suggest
from bidsconn.plugin.records import Analysis, Reader
from bidsconn.plugin.registry import installed

log = logging.getLogger("bidsconn")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="list readers, measures and analyses")
    listing.add_argument("names", nargs="*", metavar="NAME", help="show these, with their options")
    listing.set_defaults(action=_list)


def run(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def _list(arguments: argparse.Namespace) -> int:
    registry = installed()
    known = [*registry.readers, *registry.measures, *registry.analyses]
    for name in arguments.names:
        if name not in known:
            raise UsageError(f"no plugin provides '{name}'", suggest(name, known))
    for title in ("readers", "measures", "analyses"):
        records = getattr(registry, title)
        if shown := [name for name in records if name in (arguments.names or records)]:
            print(title.capitalize())
        for record in map(records.get, shown):
            print(f"  {record.name:<20}{record.description}")
            needs = ", ".join(sorted(record.needs)) if isinstance(record, Analysis) else ""
            provider = registry.provider(record)
            if arguments.names or "(bidsconn " not in provider:
                print(f"{'':22}from {provider}" + f"; needs {needs}" * bool(needs))
            if arguments.names and not isinstance(record, Reader):
                for option in fields(record.options):
                    print(f"    {record.name}.{option.name}={option.default}")
                    print(f"        {option.metadata.get('description', '')}")
    for failure in registry.failures:
        log.error("%s", failure)
    return exit_code(failure.code for failure in registry.failures)
