"""The parses in RESIDE's files, which are CoreNLP's output."""

from typing import Any

from ...runtime.errors import InputError


def parse_of(annotation: dict[str, Any], text: str) -> list[int]:
    """Arcs are found by their words, because CoreNLP counts in UTF-16, and may have read another spelling."""
    parse, done, lowered = [], 0, text.lower()
    try:
        for sentence in annotation["sentences"]:
            starts = {}
            for token in sentence["tokens"]:
                word = token.get("originalText") or token["word"]
                if (start := lowered.find(word.lower(), done, len(text))) >= 0:
                    starts[token["index"]], done = start, start + len(word)
            arcs = ((arc["dependent"], arc["governor"]) for arc in sentence["basicDependencies"])
            parse += [starts[end] for arc in arcs if starts.keys() >= set(arc) for end in arc]
    except (KeyError, TypeError, AttributeError):
        raise InputError("expected CoreNLP's sentences, each with its tokens and basicDependencies") from None
    return parse
