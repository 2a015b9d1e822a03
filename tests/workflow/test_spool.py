import os
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest

from bidsconn.base.parallel import Workers
from bidsconn.base.scratch import working_in
from bidsconn.files import tsv
from bidsconn.store import spool
from bidsconn.store.spool import Spool


def parse(notes, number, size=100):
    with notes.open("a") as file:
        file.write(f"{number}\n")
    return np.full(size, float(number))


def test_a_group_run_parses_each_table_once(study, monkeypatch):
    study.participant()
    parsed, read = Counter(), tsv.read_numbers

    def counted(path, **keywords):
        parsed[path] += 1
        return read(path, **keywords)

    monkeypatch.setattr(tsv, "read_numbers", counted)
    assert study.group(analyses=["coupling", "lasso", "deconvolution"])[0] == 0
    assert len(parsed) == 8 * 3 and set(parsed.values()) == {1}


def test_what_any_worker_parsed_is_not_parsed_again(tmp_path):
    with working_in(tmp_path):
        notes, kept = tmp_path / "notes", Spool()
    loads = [kept.keeping(partial(parse, notes, number), 100) for number in range(6)]
    for workers in (Workers(2), Workers(), Workers(2)):
        assert list(workers.imap(lambda load: load().mean(), loads)) == list(range(6))
    assert sorted(notes.read_text().split()) == list("012345")
    assert list(tmp_path.iterdir()) == [notes]


def test_a_caller_may_change_its_copy(tmp_path):
    load = Spool().keeping(partial(parse, tmp_path / "notes", 1), 100)
    for _ in range(3):
        values = load()
        assert values.sum() == 100
        values[:] = 0


@pytest.mark.parametrize("trouble", ["no room", "no folder", "full disk", "too large", "elsewhere"])
def test_what_cannot_be_kept_is_parsed_again(trouble, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    if trouble == "no room":
        monkeypatch.setattr(spool, "MOST_BYTES", 100)
    if trouble == "full disk":
        monkeypatch.setattr(os, "pwrite", refuse)
    notes, size = tmp_path / "notes", 5000 if trouble == "too large" else 100
    with working_in(tmp_path / "absent" if trouble == "no folder" else tmp_path):
        kept = Spool()
    loads = [kept.keeping(partial(parse, notes, number, size), 100) for number in (1, 2)]
    if trouble == "elsewhere":
        loads = pickle.loads(pickle.dumps(loads))
    assert [load().mean() for load in 2 * loads] == [1, 2, 1, 2]
    assert notes.read_text().split() == list("1212")
