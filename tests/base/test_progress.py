import io
import logging
import sys

import numpy as np
import pytest

from bidsconn import Context
from bidsconn.base import progress
from bidsconn.base.parallel import Workers
from bidsconn.stats import Design
from bidsconn.stats.learning import Problem, cross_validate, crossvalidation


@pytest.fixture
def wait(monkeypatch, caplog):
    """Lets seconds pass on the clock that progress reads."""
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    caplog.set_level(logging.INFO, "bidsconn")

    def wait(seconds):
        now[0] += seconds

    return wait


def test_finished_steps_give_the_pace_of_the_others(wait):
    with progress.whole_run() as run:
        wait(100)  # before the plan, which says nothing of the pace
        progress.plan({"a": 1, "b": 3, "c": 2})
        assert run.seconds_left is None
        with progress.step("a", "a"):
            wait(10)
        assert run.seconds_left == pytest.approx(50)
        with progress.step("b", "b"):
            wait(12)
            assert run.seconds_left == pytest.approx(38)
            wait(58)  # 80 s for a cost of 4 so far
            assert run.seconds_left == pytest.approx(40)


def test_a_step_inside_another_counts_once_and_a_skipped_one_not_at_all(wait):
    with progress.whole_run() as run:
        progress.plan({"outer": 1, "inner": 1, "skipped": 50, "last": 4})
        with progress.step("outer", "outer"):
            with progress.step("inner", "inner"):
                wait(10)
            wait(10)
        with progress.step("inner", "inner"):
            pass
        with pytest.raises(KeyError), progress.step("skipped", "skipped"):
            raise KeyError
        assert run.seconds_left == pytest.approx(40)


def test_without_a_terminal_there_are_a_few_plain_lines(wait, caplog):
    for _ in Workers().imap(lambda _: wait(10), range(1000), "Participants"):
        pass
    assert caplog.messages[0] == "[30 s so far, about 2.8 h left] Participants, 3 of 1,000"
    assert 20 < len(caplog.messages) < 100


def test_the_first_of_many_workers_to_finish_gives_a_fair_estimate(wait, caplog):
    rounds = [60, 0, 0, 0] * 10
    list(progress.track(map(wait, rounds), 40, "Participants", at_once=4))
    assert caplog.messages[0] == "[1 min so far, about 9 min left] Participants, 1 of 40"


def test_an_analysis_can_show_a_plain_loop(wait, caplog):
    for seconds in Context().track([40, 40], "folds"):
        wait(seconds)
    assert len(caplog.messages) == 1 and caplog.messages[0].endswith("folds, 2 of 2")


def test_a_short_run_prints_no_line(wait, caplog):
    assert list(progress.track(map(wait, [5, 5]), 2, "Participants")) == [None, None]
    assert not caplog.messages


class Terminal(io.StringIO):
    def isatty(self):
        return True


def use_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    return terminal


def test_the_bar_breaks_no_message_and_takes_nothing_from_a_file(monkeypatch):
    terminal, message = use_terminal(monkeypatch), "The report is " + "/a folder" * 40
    monkeypatch.setattr(sys, "stdout", file := io.StringIO())
    with progress.whole_run():
        print(message, file=sys.stderr)
        print("a result")
    assert message in terminal.getvalue() and file.getvalue() == "a result\n"


def test_a_terminal_shows_one_bar_for_every_map(wait, caplog, monkeypatch):
    terminal = use_terminal(monkeypatch)
    with progress.whole_run():
        progress.plan({"a": 1, "b": 1})
        for name in "ab":
            with progress.step(name, name):
                list(Workers().imap(wait, [60, 60], f"[red]{name}"))
    shown = terminal.getvalue()
    assert "about 3 min left  [red]a, 1 of 2" in shown
    assert "about 1 min left  [red]b, 1 of 2" in shown
    assert shown.count("\x1b[?25l") == 1  # the cursor is hidden as a bar starts
    assert not caplog.messages


def test_folds_that_fit_in_memory_only_one_at_a_time_are_counted_together(monkeypatch):
    monkeypatch.setattr(crossvalidation, "FOLD_BUDGET", 1)
    values, shown = np.random.default_rng(0).normal(size=(30, 4)), []
    problem = Problem(Design(30), values[:, :1], 0, {"values": values})
    with progress.whole_run() as run:
        run.show = lambda run: shown.append(run.activity)
        cross_validate(problem, Context(), "age", folds=3, repeats=2)
    assert shown[-1] == "age folds, 6 of 6" and all(line.endswith("of 6") for line in shown)
