"""How cohorts and results look in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bidsconn.model.result import Result
from bidsconn.report.pages import render
from bidsconn.report.section import section_of

if TYPE_CHECKING:
    from bidsconn.model.cohort import Cohort


def result_html(result: Result) -> str:
    """The findings and the summary, and the names of what else the result holds."""
    return render("notebook.html", result=result, section=section_of("", result), cohort=None)


def cohort_html(cohort: Cohort) -> str:
    """Who and what is in a cohort, and who is not."""
    return render("notebook.html", result=None, cohort=cohort)
