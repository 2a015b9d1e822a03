"""Answers the three opening questions from the analyses' findings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bidsconn.model.result import ALPHA, Finding
from bidsconn.report.section import Section

QUESTIONS = {
    "dependence": "Are structural and functional connectivity related?",
    "function_from_structure": "Does structure help to predict function?",
    "structure_from_function": "Can structure be inferred from function?",
}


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
        p_values = sorted(finding.p for _, finding in found if finding.p is not None)
        replies.append(Answer(question, *_verdict(p_values), found))
    return replies


def _verdict(p_values: list[float]) -> tuple[str, str]:
    total = len(p_values)
    if not total:
        return "Not tested", "No analysis in this run tested it."
    tests = f"{total} tests" if total > 1 else "1 test"
    passed = [p * (total - rank) < ALPHA for rank, p in enumerate(p_values)]
    if robust := [*passed, False].index(False):
        corrected = ", after correcting for their number" * (total > 1)
        return "Yes", f"{robust} of {tests} beat chance{corrected}."
    if lucky := sum(p < ALPHA for p in p_values):
        return "No clear evidence", (
            f"{lucky} of {tests} had p < {ALPHA}, but none after correcting for their number."
        )
    return "No evidence", f"0 of {tests} beat chance. A weak relation may need more data to show."
