"""The chain of ever more specific nodes that leads to a relation."""

import re

_PART = re.compile(r"[^/:]+")


def relation_chain(name: str, depth: int, na_label: str | None, parents: dict[str, str] | None = None) -> list[str]:
    """`/a/b/c` gives `/a`, `/a/b`, `/a/b/c`. The last level is the full name, and a short chain repeats it."""
    if name == na_label:
        ancestors = []
    elif parents is not None:
        ancestors = _ancestors(name, parents)
    else:
        ancestors = [name[: part.end()] for part in _PART.finditer(name)][:-1]
    ancestors = ancestors[: depth - 1]
    return ancestors + [name] * (depth - len(ancestors))


def _ancestors(name: str, parents: dict[str, str]) -> list[str]:
    chain = [name]
    while chain[0] in parents:
        if parents[chain[0]] in chain:
            raise ValueError(f"The hierarchy has a cycle through {chain[0]!r}.")
        chain.insert(0, parents[chain[0]])
    return chain[:-1]
