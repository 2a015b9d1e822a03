import errno
import os
from pathlib import Path

import pytest

from bidsconn import BidsconnError
from bidsconn.base.scratch import scratch_file, working_in


def test_a_working_file_is_in_the_chosen_folder_and_has_no_name(tmp_path):
    with working_in(tmp_path), scratch_file(1000) as file:
        assert Path(f"/proc/self/fd/{file.fileno()}").readlink().parent == tmp_path
        assert not list(tmp_path.iterdir())


def test_a_full_disk_is_named_with_a_remedy(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with (
        pytest.raises(BidsconnError, match=r"2\.5 GB.*No space.*TMPDIR"),
        scratch_file(2_500_000_000),
    ):
        pass
    with working_in(tmp_path), pytest.raises(BidsconnError, match=tmp_path.name), scratch_file(1):
        pass


def test_a_file_system_that_reserves_no_room_still_serves(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with scratch_file(1000) as file:
        assert file.read() == bytes(1000)


def test_a_folder_that_takes_no_file_is_named(tmp_path):
    absent = tmp_path / "absent"
    with working_in(absent), pytest.raises(BidsconnError, match="absent"), scratch_file(1):
        pass
