"""From the texts of a repository's files, in any mix of languages, to a graph of them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from codemill.toolkit import as_typed
from codemill_stages._shared.imports import c, ecmascript, go, java, python, rust
from codemill_stages._shared.imports.graph import Graph
from codemill_stages._shared.imports.tree import Imports, Links, Tree


class _Rules(NamedTuple):
    scan: Callable[[str], list[str]]
    link: Callable[[Tree, Imports], Links]


_RULES = {
    "python": _Rules(python.scan, python.link),
    "go": _Rules(go.scan, go.link),
    "java": _Rules(java.scan, java.link),
    "rust": _Rules(rust.scan, rust.link),
    **dict.fromkeys(("javascript", "typescript", "tsx"), _Rules(ecmascript.scan, ecmascript.link)),
    **dict.fromkeys(("c", "c++", "cuda", "objective-c", "objective-c++"), _Rules(c.scan, c.link)),
}


def imports_of(text: str, language: str | None) -> list[str]:
    rules = _RULES.get(language or "")
    return rules.scan(as_typed(text)) if rules else []


def link(
    repo: str, paths: Sequence[str], languages: Sequence[str | None], imports: Sequence[list[str]]
) -> Graph:
    """Its first nodes are the files, whose paths are sorted. After them come whole packages.

    With a node for a package, the edges number its files plus its importers, not their product.
    """
    tree = Tree(paths, repo.rpartition("/")[2])
    sources: dict[_Rules, dict[str, list[str]]] = defaultdict(dict)
    for path, language, own in zip(paths, languages, imports, strict=True):
        if rules := _RULES.get(language or ""):
            sources[rules][path] = own
    numbers = {path: number for number, path in enumerate(paths)}
    targets: list[set[int]] = [set() for _ in paths]
    packages: dict[frozenset[str], int] = {}
    for rules, files in sources.items():
        for path, target in rules.link(tree, files):
            if isinstance(target, frozenset):
                if target not in packages:
                    packages[target] = len(targets)
                    targets.append({numbers[file] for file in target})
                if path not in target:
                    targets[numbers[path]].add(packages[target])
            elif target and target != path:
                targets[numbers[path]].add(numbers[target])
    return list(map(sorted, targets))
