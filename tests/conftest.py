import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data. Once it is named, a file that it lacks is a failure."""
    if "BIDSCONN_TEST_DATA" not in os.environ:
        pytest.skip("BIDSCONN_TEST_DATA is not set")
    return Path(os.environ["BIDSCONN_TEST_DATA"])


@pytest.fixture(scope="session")
def btc(data):
    """The preoperative session of the Aerts et al. cohort, read without bidsconn's readers."""
    from benchmarks.cohorts import btc_cohort

    return btc_cohort(data)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its exit code and everything that it printed."""

    def run(*arguments):
        from bidsconn.cli import main

        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run
