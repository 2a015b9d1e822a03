import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from bidsconn import Simulation
from bidsconn.base import parallel
from bidsconn.base.parallel import Workers, allocated_cores
from bidsconn.plugin.registry import installed
from bidsconn.simulate.writing import write_tables


@pytest.fixture(scope="module")
def scheduler():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster:
        yield cluster.scheduler_address


def few_permutations():
    analyses = installed().analyses.values()
    names = [one.name for one in analyses if hasattr(one.options, "permutations")]
    return [f"--set={name}.permutations=39" for name in names]


def test_dask_gives_a_serial_runs_numbers_and_is_sent_no_cohort_of_matrices(
    study, scheduler, monkeypatch
):
    people, regions = 24, 40
    shutil.rmtree(study.input)
    write_tables(study.input, Simulation(people, regions, 100, group_effect=0.8))
    options = ["--group-column=group", "--set=prediction.phenotype=age", *few_permutations()]
    study.participant()
    assert study.group(*options, analyses=())[0] == 0
    serial = study.tables()
    shutil.rmtree(study.output)

    sent, dask_map = [], parallel._dask_map

    def measured(address, function, tasks):
        sent.append(len(function))
        return dask_map(address, function, tasks)

    monkeypatch.setattr(parallel, "_dask_map", measured)
    assert study.participant("--scheduler", scheduler)[0] == 0
    assert study.group("--scheduler", scheduler, *options, analyses=())[0] == 0
    everyones_edges = 4 * people * regions * (regions - 1) / 2  # bytes, in single precision
    assert len(sent) > 5 and max(sent) < everyones_edges
    ran = {path.name for path in (study.output / "group").iterdir()}
    assert ran >= installed().analyses.keys() - {"quality"}
    remote = study.tables()
    assert remote.keys() == serial.keys()
    for name, content in serial.items():
        # Compiled sums can differ in their last bit between processes.
        frames = (pd.read_csv(io.BytesIO(table), sep="\t") for table in (content, remote[name]))
        pd.testing.assert_frame_equal(*frames, rtol=1e-9, atol=1e-12)


def test_a_function_that_holds_large_arrays_stays_here(scheduler):
    small, large = np.ones(10), np.ones(parallel.MOST_SENT_BYTES // 8 + 1)
    imap = Workers(scheduler=scheduler).imap
    assert list(imap(lambda _: large[0] * os.getpid(), range(2))) == [os.getpid()] * 2
    assert os.getpid() not in imap(lambda _: small[0] * os.getpid(), range(2))


def test_a_lost_worker_costs_only_its_tasks(scheduler, tmp_path):
    def square(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number**2

    assert list(Workers(scheduler=scheduler).imap(square, range(8))) == [n**2 for n in range(8)]
    assert (tmp_path / "died").exists()


def test_cores_follow_the_jobs_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allocated_cores() == 1
