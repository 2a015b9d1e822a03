"""Answers the three opening questions from the analyses' findings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bidsconn.model.result import Finding
from bidsconn.report.section import Section
from bidsconn.stats.pvalues import ALPHA

QUESTIONS = {
    "dependence": "Are structural and functional connectivity related?",
    "function_from_structure": "Does structure help to predict function?",
    "structure_from_function": "Can structure be inferred from function?",
}
_WHERE = {False: "within each brain", True: "in how people differ"}


@dataclass(frozen=True)
class Answer:
    """A question, a word or two in reply, its grounds, and the findings by analysis."""

    question: str
    verdict: str
    grounds: str
    findings: list[tuple[str, Finding]]


def answers(sections: Sequence[Section]) -> list[Answer]:
    """Answer each question. Yes takes a test that survives Holm's correction for the others."""
    replies = []
    for topic, question in QUESTIONS.items():
        found = [(s.name, f) for s in sections for f in s.findings if f.topic == topic]
        tests = sorted((f.p, f.across_people) for _, f in found if f.p is not None)
        replies.append(Answer(question, *_verdict(tests), found))
    return replies


def _verdict(tests: list[tuple[float, bool]]) -> tuple[str, str]:
    """`tests` are sorted p-values, each with whether it is across people."""
    total = len(tests)
    if not total:
        return "Not tested", "No analysis in this run tested it."
    counted = f"{total} tests" if total > 1 else "1 test"
    passed = [p * (total - rank) < ALPHA for rank, (p, _) in enumerate(tests)]
    if robust := [*passed, False].index(False):
        shown = {across for _, across in tests[:robust]}
        where = " and ".join(_WHERE[across] for across in sorted(shown)).capitalize()
        unshown = [f", but not shown {_WHERE[a]}" for a in {a for _, a in tests} - shown]
        corrected = ", after correcting for their number" * (total > 1)
        return "Yes", f"{where}{''.join(unshown)}. {robust} of {counted} beat chance{corrected}."
    if lucky := sum(p < ALPHA for p, _ in tests):
        grounds = (
            f"{lucky} of {counted} had p < {ALPHA}, but none after correcting for their number."
        )
        return "No clear evidence", grounds
    return "No evidence", f"0 of {counted} beat chance. A weak relation may need more data to show."
