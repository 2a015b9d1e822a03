"""``bidsconn demo``: simulate a study with images, and run both levels on it."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from bidsconn.base.errors import ExitCode
from bidsconn.cli import main

RECIPE = {"subjects": 30, "regions": 60, "volumes": 200, "group_effect": -0.45}
GROUP_OPTIONS = ("--group-column", "group", "--groups", "control", "patient")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("dir", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--nprocs", metavar="N", help="workers (default: the cores allocated)")


def run(arguments: argparse.Namespace) -> int:
    """Show each command before it runs, so that it can be adapted to real data."""
    study = arguments.dir.absolute()
    output = study / "derivatives" / "bidsconn"
    recipe = [f"--{name.replace('_', '-')}={value}" for name, value in RECIPE.items()]
    workers = ["--nprocs", arguments.nprocs] if arguments.nprocs else []
    for command in (
        ["simulate", str(study), "--images", "--mni", *recipe],
        # One person's report shows what they are like, and saves drawing 29 more.
        [str(study), str(output), "participant", "--participant-label", "01"],
        [str(study), str(output), "participant", "--no-reports", *workers],
        [str(study), str(output), "group", *GROUP_OPTIONS, *workers],
    ):
        print(f"$ bidsconn {shlex.join(command)}", flush=True)
        if code := main(command):
            return code
    print(output / "group.html")
    return ExitCode.OK
