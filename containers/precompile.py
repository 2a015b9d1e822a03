"""Runs every compiled routine on small data, so that numba's cache in an image is complete.

It runs each installed measure and analysis, and each choice of their options in turn, so a new
plugin needs no entry here.

With ``--check``, it fails if anything had to be compiled, or if a routine was never reached. Words
after ``--check`` are a bidsconn command to run in place of the small data.
"""

import gc
import sys
import tempfile
from contextlib import suppress
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from bidsconn import Simulation
from bidsconn.base.errors import Skip, UsageError
from bidsconn.cli import main
from bidsconn.plugin.registry import installed
from bidsconn.testing.calibration import preset, run_quickly


def choices(hint):
    """The values of a type that lists them, such as ``bool`` or ``tuple[Literal[...], ...]``."""
    if hint is bool:
        return [False, True]
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [value for part in get_args(hint) for value in choices(part)]


def variants(plugin):
    """Options that differ from the defaults in one choice, and may lead to other compiled code."""
    hints = get_type_hints(plugin.options)
    for option in fields(plugin.options):
        defaults = option.default if isinstance(option.default, tuple) else [option.default]
        for value in choices(hints[option.name]):
            if value not in defaults:
                yield {option.name: value}


def run_everything(folder):
    study, output = str(folder / "study"), str(folder / "out")
    assert main(["simulate", study, "--images", "--subjects", "1", "--regions", "12"]) == 0
    assert main([study, output, "participant", "--nprocs", "1", "--no-reports"]) == 0
    small = Simulation(subjects=32, regions=16, volumes=80, sites=2)
    adjusted = {"covariates": ["age"], "site_column": "site"}
    cohort = small.cohort(group_column="group", nprocs=1, **adjusted)
    larger = replace(small, subjects=80, regions=10).cohort(group_column="group", nprocs=1)
    for analysis in installed().analyses.values():
        trials = [(cohort, options) for options in [{}, *variants(analysis)]]
        for people, options in [*trials, (larger, {})]:
            with suppress(Skip, UsageError):  # some choices need other data, or other options
                run_quickly(people, analysis, options)
    larger.run("inference", permutations=19)  # many people for each permutation
    for name, measure in installed().measures.items():
        for options in [{}, *variants(measure)]:
            with suppress(Skip, UsageError):
                preset(replace(small, subjects=4).cohort(), {name: options})[0].matrix(name)


def import_compiled_modules():
    """Import every module that compiles a routine, whether or not anything has used it."""
    for package in {module.partition(".")[0] for module in installed().modules.values()}:
        folder = Path(import_module(package).__file__).parent
        for path in folder.rglob("*.py"):
            if b"\n@jit\n" in path.read_bytes():
                import_module(".".join(path.relative_to(folder.parent).with_suffix("").parts))


def faults():
    from numba.core.dispatcher import Dispatcher

    import_compiled_modules()
    routines = [thing for thing in gc.get_objects() if isinstance(thing, Dispatcher)]
    ours = [routine for routine in routines if routine.__module__.startswith("bidsconn")]
    assert ours
    for routine in ours:
        name = f"{routine.__module__}.{routine.__name__}"
        if routine.stats.cache_misses:
            yield f"{name} had to be compiled"
        elif not routine._cache._cache_file._load_index():
            yield f"{name} is never reached"


if __name__ == "__main__":
    checking, command = sys.argv[1:2] == ["--check"], sys.argv[2:]
    if command:
        assert main(command) == 0
    else:
        with tempfile.TemporaryDirectory() as scratch:
            run_everything(Path(scratch))
    sys.exit(("\n".join(faults()) or 0) if checking else 0)
