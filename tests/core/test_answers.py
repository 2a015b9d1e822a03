import pytest

from bidsconn import Finding
from bidsconn.report.answers import answers
from bidsconn.report.section import Section


def answer(*tests):
    findings = [Finding("", 1, 0, p, "dependence", across_people=across) for p, across in tests]
    return answers([Section("any", findings=findings)])[0]


@pytest.mark.parametrize(
    ("p_values", "verdict"),
    [
        ([], "Not tested"),
        ([None], "Not tested"),
        ([0.04], "Yes"),
        ([0.05], "No evidence"),
        ([0.04, 0.5, 0.9], "No clear evidence"),
        ([0.01, 0.5, 0.9], "Yes"),
    ],
)
def test_one_lucky_test_among_several_is_no_yes(p_values, verdict):
    assert answer(*[(p, False) for p in p_values]).verdict == verdict


def test_a_relation_within_brains_is_not_passed_off_as_one_across_people():
    grounds = answer((0.001, False), (0.4, True)).grounds
    assert grounds.startswith("Within each brain, but not shown in how people differ.")
