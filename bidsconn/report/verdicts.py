"""Judges each finding by its p-value, once that is corrected for the other tests of its family."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn.model.result import Finding, Topic
from bidsconn.stats.pvalues import holm, significant


@dataclass(frozen=True)
class Judged:
    """A finding, its analysis, and its p-value after Holm's correction: None if it has none."""

    analysis: str
    finding: Finding
    corrected_p: float | None

    @property
    def survives(self) -> bool:
        """Whether it is significant after correction."""
        return bool(significant(self.corrected_p))

    @property
    def is_small(self) -> bool:
        """Whether it is significant, but too near to chance to matter much."""
        finding = self.finding
        if not self.survives or finding.value is None:
            return False
        return abs(finding.value - (finding.null or 0)) < finding.small_below

    @property
    def badge(self) -> str:
        """The verdict, in a few words."""
        if self.corrected_p is None:
            return "cannot be tested" if self.finding.untestable else "not tested"
        if not self.survives:
            return "within chance"
        words = "warning" if self.finding.harmful else "beats chance"
        return f"{words}, but small" if self.is_small else words


def question_of(finding: Finding) -> Topic | None:
    """The question on which a finding votes. Bad news about the data votes on none."""
    return None if finding.harmful else finding.topic


def judge(findings_by_analysis: Mapping[str, Sequence[Finding]]) -> list[Judged]:
    """Correct within each question. The findings that answer none are one more family."""
    named = [(name, finding) for name, own in findings_by_analysis.items() for finding in own]
    p = np.array([finding.p for _, finding in named], float)
    families = [question_of(finding) for _, finding in named]
    for family in set(families):
        members = [own == family for own in families]
        p[members] = holm(p[members])
    return [
        Judged(name, finding, None if np.isnan(corrected) else float(corrected))
        for (name, finding), corrected in zip(named, p, strict=True)
    ]
