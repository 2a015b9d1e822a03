"""The version of the code behind a result: it changes when that code does, and only then.

A version is a fingerprint of syntax trees, so comments, docstrings and layout do not count. Results
that are made per participant are dear, so ``revisions.json`` gives the built-in code that makes
them a revision number, which a release keeps if it changes no result. The number holds only for
the fingerprint that is listed with it: code that was edited without a word is never trusted.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from bidsconn.base.disk import digest, fingerprint, read_json
from bidsconn.plugin.records import Analysis, Function, Measure, Reader
from bidsconn.plugin.registry import installed

REVISIONS = Path(__file__).with_name("revisions.json")

BUILT_IN = ("bidsconn.", "bidsconn_plugins.")
# The core's share in each kind of result. What these modules import counts too.
CORE = {
    "reader": ("store.items", "model.matrices", "workflow.participant.reading"),
    "measure": ("store.items", "runner.participant", "workflow.people"),
    "analysis": (
        "plotting",
        "runner.cohort",
        "runner.gather",
        "stats",
        "store.results",
        "workflow.group.analyses",
        "workflow.group.studies",
        "workflow.group.phenotypes",
        "workflow.people",
    ),
    "report": ("report.pages", "report.overview", "workflow.participant.participant_report"),
}
# The work of the core itself that has a revision number.
STAGES = {
    "import": ("importer.conversion", "store.items"),
    "normalizedqa": ("structural.normalized_qa", "workflow.participant.deriving", "store.items"),
}
# An import of these is not followed, as they shape no number.
PLUMBING = (
    "base.disk",
    "base.errors",
    "base.parallel",
    "base.progress",
    "base.scratch",
    "base.version",
    "cli",
    "model.settings",
    "plugin.records",
    "plugin.registry",
    "report",
    "runner.configure",
    "runner.result",
    "store.dataset",
    "store.manifest",
    "store.spool",
)
_PLUMBING_PREFIXES = tuple(f"bidsconn.{name}." for name in PLUMBING)
# A module that uses one of these names what it imports as it runs, so its whole package counts.
_IMPORTERS = {"importlib.import_module", "pkgutil.resolve_name"}
_PACKAGE = Path(__file__).parents[1]


def code_version(code: Reader | Measure | Analysis | str) -> str:
    """The version of a reader, measure or analysis, or of a stage of the core by name."""
    name, found = identify(code)
    listed = _revisions().get(name, {})
    return f"revision {listed['revision']}" if listed.get("code") == found else found


def code_versions(*codes: Reader | Measure | Analysis) -> list[str]:
    """The version of each."""
    return [code_version(code) for code in codes]


def identify(code: Reader | Measure | Analysis | str) -> tuple[str, str]:
    """The name of some code in ``revisions.json``, and its fingerprint."""
    if isinstance(code, str):
        return code, _with_imports(*_in_core(STAGES[code]))
    kind = type(code).__name__.lower()
    provider = installed().provider(code)
    plugin = installed().modules.get(provider, "")
    modules = _in_core(CORE[kind])
    extra = []
    if not plugin.startswith(BUILT_IN):
        # Nothing is known of how a third party's code is laid out, so all of it counts, with its
        # data and compiled files, and with its release, which stands for what it depends on.
        package = plugin.partition(".")[0]
        own = [_home(code), *_modules_in(package)]
        modules += own
        if isinstance(code, Reader):  # which may call the built-in extraction and denoising
            modules += _behind_public_names(own)
        extra = [provider, *_other_files(package)]
    elif isinstance(code, Analysis):
        modules += _modules_in(plugin)
    else:
        modules.append(_home(code))
    return f"{kind} {code.name}", fingerprint(_with_imports(*modules), extra)


@cache
def report_version() -> str:
    """The version of a participant's report."""
    overviews = [one.overview for one in installed().analyses.values() if one.overview]
    code = _with_imports(*_in_core(CORE["report"]), *map(_module_of, overviews))
    wording = [_parsed(name)[0] for name in _modules_in("bidsconn.report")]
    templates = sorted((_PACKAGE / "report" / "templates").iterdir())
    return fingerprint(code, wording, [digest(path) for path in templates])


@cache
def _revisions() -> dict[str, dict[str, object]]:
    return read_json(REVISIONS)


def _home(record: Reader | Measure | Analysis) -> str:
    """The module of a record's main function."""
    if isinstance(record, Reader):
        return _module_of(record.inputs)
    return _module_of(record.compute if isinstance(record, Measure) else record.run)


def _module_of(function: Function) -> str:
    if isinstance(function, str):
        return function.partition(":")[0]
    return getattr(getattr(function, "func", function), "__module__", "")


def _in_core(names: Iterable[str]) -> list[str]:
    return [f"bidsconn.{name}" for name in names]


def _is_followed(module: str) -> bool:
    return module.startswith(BUILT_IN) and not f"{module}.".startswith(_PLUMBING_PREFIXES)


def _behind_public_names(modules: Iterable[str]) -> list[str]:
    """The core's modules that define what these modules use of ``bidsconn`` itself."""
    used = {name for module in modules if _source(module) for name in _parsed(module)[1]}
    homes = [home for name, home in _public_names().items() if name in used]
    return [home for home in homes if _is_followed(home)]


@cache
def _public_names() -> dict[str, str]:
    """The module behind each name that the package exports lazily."""
    stub = ast.parse((_PACKAGE / "__init__.pyi").read_bytes())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    return {
        f"bidsconn.{alias.name}": f"bidsconn.{node.module}"
        for node in imports
        for alias in node.names
    }


@cache
def _with_imports(*modules: str) -> str:
    """A fingerprint of modules, and of all that they import of bidsconn."""
    found = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in found or not _source(name):
            continue
        found[name], imported = _parsed(name)
        if not name.startswith("bidsconn.workflow."):  # which imports everything
            waiting += filter(_is_followed, imported)
    return fingerprint(found)


@cache
def _source(module: str) -> Path | None:
    """A module's file, found without importing it."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    parent = module.rpartition(".")[0]
    if not parent:
        spec = PathFinder.find_spec(module)
        return Path(spec.origin) if spec and spec.origin else None
    folder = _folder(parent)
    if folder is None:
        return None
    stem = folder / module.rpartition(".")[2]
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.exists()), None)


def _folder(package: str) -> Path | None:
    """A package's folder; None for a lone module."""
    source = _source(package)
    return source.parent if source and source.name == "__init__.py" else None


@cache
def _modules_in(package: str) -> list[str]:
    """A package's modules, or a lone module itself."""
    folder = _folder(package)
    if folder is None:
        return [package]
    inner = (path.relative_to(folder).with_suffix("") for path in folder.rglob("*.py"))
    return sorted(".".join([package, *path.parts]).removesuffix(".__init__") for path in inner)


@cache
def _other_files(package: str) -> list[str]:
    """Digests of a package's data and compiled files."""
    folder = _folder(package)
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()] if folder else []
    return [digest(p) for p in files if p.suffix != ".py" and "__pycache__" not in p.parts]


@cache
def _parsed(module: str) -> tuple[str, list[str]]:
    """A fingerprint of what a module does, and the names that it imports."""
    source = _source(module)
    assert source is not None
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or a file that is never imported
        return digest(source), []
    imported: list[str] = []
    outline = _outline(tree, imported)
    if _IMPORTERS.intersection(imported):
        imported += _modules_in(module if source.stem == "__init__" else module.rpartition(".")[0])
    return fingerprint(outline), imported


def _outline(node: object, imported: list[str]) -> object:
    """A syntax tree as lists. Unlike `ast.dump`, it is the same in every version of Python.

    Every job runs this on some thousands of lines, so the commonest nodes are dealt with first.
    """
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, list):
        return [_outline(item, imported) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, (ast.Attribute, ast.Import, ast.ImportFrom)):
        imported += _imports(node)
    parts: list[object] = [type(node).__name__]
    for name in node._fields:
        value = getattr(node, name, None)
        if value is not None and name != "ctx":
            outline = _outline(value, imported)
            if outline:
                parts += name, outline
    return parts


def _imports(node: ast.Attribute | ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Attribute):
        is_public_name = isinstance(node.value, ast.Name) and node.value.id == "bidsconn"
        return [f"bidsconn.{node.attr}"] if is_public_name else []
    names = [alias.name for alias in node.names]
    if isinstance(node, ast.Import):
        return names
    return [node.module, *(f"{node.module}.{name}" for name in names)] if node.module else []


def _is_inert(node: object) -> bool:
    """Whether a statement is a docstring, or only for type checkers."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
