"""The references of a methods section, as BibTeX and as a list to paste."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from pybtex.backends.plaintext import Backend
from pybtex.database import Entry, Person
from pybtex.database.input.bibtex import Parser
from pybtex.exceptions import PybtexError
from pybtex.richtext import Text

from bidsconn.base.version import __version__

_SOFTWARE = f"""@software{{bidsconn,
  author = {{{{The bidsconn developers}}}},
  title = {{bidsconn: functional and structural brain connectivity from {{BIDS}} derivatives}},
  version = {{{__version__}}}
}}"""
_HOLM = """@article{holm1979,
  author = {Holm, S.},
  title = {A simple sequentially rejective multiple test procedure},
  journal = {Scandinavian Journal of Statistics}, volume = {6}, pages = {65--70}, year = {1979}
}"""
_FDR = """@article{benjamini1995,
  author = {Benjamini, Y. and Hochberg, Y.},
  title = {Controlling the false discovery rate: a practical and powerful approach to multiple
           testing},
  journal = {Journal of the Royal Statistical Society, Series B}, volume = {57},
  pages = {289--300}, year = {1995}, doi = {10.1111/j.2517-6161.1995.tb02031.x}
}"""
_VENUES = ("journal", "booktitle", "institution", "publisher", "school")


def bibliography(entries: Iterable[str]) -> str:
    """BibTeX of the software, its corrections and the entries, with each key once."""
    return "\n\n".join(_distinct(entries)) + "\n"


def reference_list(entries: Iterable[str]) -> list[str]:
    """The same in author-year style, sorted. What is no BibTeX is listed as it was given."""
    lines = {line for text in _distinct(entries) for line in _lines(text)}
    return sorted(lines, key=lambda line: (line.casefold(), line))


@cache
def _lines(text: str) -> list[str]:
    try:
        parsed = Parser().parse_string(text).entries.values()
        return [_reference(entry) for entry in parsed] or [text]
    except PybtexError:
        return [text]


def _distinct(entries: Iterable[str]) -> list[str]:
    by_key = {
        re.sub(r"^[^{]*\{|,.*", "", entry, flags=re.DOTALL): entry.strip()
        for entry in (_SOFTWARE, _HOLM, _FDR, *entries)
    }
    return list(by_key.values())


def _reference(entry: Entry) -> str:
    fields = {key.lower(): _plain(value) for key, value in entry.fields.items() if key != "doi"}
    authors = ", ".join(_name(person) for person in entry.persons.get("author", ()))
    year = f" ({fields['year']})" if "year" in fields else ""
    venue = next((fields[key] for key in _VENUES if key in fields), "")
    source = " ".join(filter(None, [venue, fields.get("volume")]))
    parts = [
        authors + year,
        fields.get("title"),
        ", ".join(filter(None, [source, fields.get("pages")])),
    ]
    if "version" in fields:
        parts.append(f"Version {fields['version']}")
    text = " ".join(part if part[-1] in ".?" else f"{part}." for part in parts if part)
    return f"{text} doi:{entry.fields['doi']}" if "doi" in entry.fields else text


def _name(person: Person) -> str:
    surname = _plain(" ".join(person.prelast_names + person.last_names))
    if surname == "others":
        return "et al."
    given = _plain(" ".join(person.first_names + person.middle_names))
    initials = "".join(name[0] for name in re.split(r"[\s.-]+", given) if name)
    return f"{surname} {initials}".strip()


def _plain(latex: str) -> str:
    # Given a format by name, pybtex would search every installed package for it, at each call.
    return Text.from_latex(latex).render(Backend())
