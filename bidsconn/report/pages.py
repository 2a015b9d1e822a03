"""Fills the templates. Every value is escaped, and every figure is embedded as an image."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bidsconn.base.entities import ENTITIES
from bidsconn.base.errors import BidsconnError, some
from bidsconn.base.version import __version__
from bidsconn.base.wording import capitalised, format_p, format_value
from bidsconn.model.settings import Settings
from bidsconn.plugin.registry import measure_title
from bidsconn.report.answers import Answer, Judged, by_weight, judge, warnings_of
from bidsconn.store.section import Section, findings_of

if TYPE_CHECKING:
    from bidsconn.model.result import Table
    from bidsconn.model.study import Study
    from bidsconn.report.demographics import Demographics
    from bidsconn.report.methods import Methods
    from bidsconn.report.overview import Overview
    from bidsconn.report.sharing import Redactor
    from bidsconn.store.manifest import Manifest


@dataclass(frozen=True)
class Chapter:
    """One study of the group report.

    `notes` counts people per note, `dropped` says what members lost, and `missing` counts, per
    region, the people who lack it in FC and in SC. `adjustments` holds sentences for the whole
    study, under "", and for each analysis that differs. `confounds` lists, per tested column,
    the others that are associated with it. `files` has the paths of the ``methods`` and ``index``.
    """

    study: Study
    sections: list[Section]
    answers: Mapping[str, Answer]
    adjustments: Mapping[str, str]
    confounds: Mapping[str, list[str]]
    demographics: Demographics | None
    group_sizes: str
    methods: Methods
    index: Table
    files: Mapping[str, str]
    notes: list[tuple[str, int]]
    dropped: Mapping[str, str]
    missing: list[tuple[str, int, int]]

    @property
    def done(self) -> list[Section]:
        """The analyses that gave a result."""
        return [section for section in self.sections if section.status == "done"]

    @property
    def tested(self) -> list[Answer]:
        """The answers that open the report, the user's own question first."""
        return [answer for answer in self.answers.values() if answer.verdict != "untested"]

    def section_of(self, judged: Judged | None) -> Section | None:
        """The analysis that gave a finding."""
        return next((own for own in self.sections if judged and own.name == judged.analysis), None)

    @property
    def lead_figure(self) -> str | None:
        """The path of the figure beside the first answer."""
        lead = self.tested[0].lead if self.tested else None
        section = self.section_of(lead)
        return section.figure_of(lead.finding) if lead and section else None

    @property
    def judged(self) -> list[Judged]:
        """Every finding, with its corrected p-value."""
        return judge(findings_of(self.sections))

    @property
    def warnings(self) -> list[Judged]:
        """What the first screen shows below the answers."""
        return warnings_of(findings_of(self.sections))


def group_page(
    root: Path,
    chapters: Sequence[Chapter],
    settings: Settings,
    failures: Sequence[BidsconnError],
    accepted: Mapping[str, str],
    redactor: Redactor,
) -> str:
    """The group report. It is for sharing, so every value and figure passes the `redactor`."""
    defaults = asdict(Settings(assigned=settings.assigned))
    changed = {key: value for key, value in asdict(settings).items() if value != defaults[key]}
    if settings.participant_label:
        changed["participant_label"] = f"{len(settings.participant_label)} labels"
    environment = _new_environment(
        lambda value: value if isinstance(value, Markup) else redactor.text(str(value))
    )
    environment.filters["embedded"] = lambda path: _embedded(redactor.svg(path.read_bytes()))
    environment.globals["redactor"] = redactor
    values = {"chapters": chapters, "settings": changed, "failures": failures, "accepted": accepted}
    return environment.get_template("group.html").render(version=__version__, root=root, **values)


def participant_page(
    manifest: Manifest, overviews: Sequence[Overview], sections: Sequence[Section]
) -> str:
    """A participant's report. Its findings are corrected together, and named by their anchors."""
    findings = {f"view-{n}": view.findings for n, view in enumerate(overviews, 1)}
    findings |= {f"analysis-{n}": section.findings for n, section in enumerate(sections, 1)}
    values = {"manifest": manifest, "overviews": overviews, "sections": sections}
    return render("participant.html", root=manifest.root, judged=judge(findings), **values)


def render(template: str, **values: Any) -> str:
    """Fill one template."""
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> Environment:
    return _new_environment()


def _new_environment(finalize: Callable[[Any], Any] | None = None) -> Environment:
    environment = Environment(
        finalize=finalize,
        loader=PackageLoader("bidsconn.report"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_value,
        "p": format_p,
        "some": some,
        "measure": _measure,
        "by_weight": by_weight,
        "embedded": _embedded,
        "points": _points,
        "scope": _scope,
        "by_reason": _by_reason,
    }
    environment.globals["redactor"] = None
    return environment


def _embedded(svg: Path | bytes) -> Markup:
    content = (svg if isinstance(svg, bytes) else svg.read_bytes()).decode(errors="replace")
    # Not in base64, which the bitmaps within are already: twice over, it would add a third.
    # And not by `quote`, which takes ten times as long.
    for character in "%#?&<>\"'\t\n\r":
        content = content.replace(character, f"%{ord(character):02X}")
    return Markup(f"data:image/svg+xml,{content}")


def _points(corners: Iterable[Sequence[float]], across: float = 1, down: float = 1) -> str:
    return " ".join(f"{across * x:.2f},{down * y:.2f}" for x, y in corners)


def _measure(name: str) -> str:
    title = measure_title(name)
    return title if title == name else capitalised(title)


def _scope(entities: Mapping[str, str]) -> str:
    shown = [key for key in ENTITIES if key != "sub" and entities.get(key)]
    return ", ".join(f"{ENTITIES[key]} {entities[key]}" for key in shown)


def _by_reason(reasons: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    people: dict[str, list[str]] = {}
    for id, reason in sorted(reasons.items()):
        people.setdefault(reason, []).append(id)
    return sorted(people.items(), key=lambda item: -len(item[1]))
