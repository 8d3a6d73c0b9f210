"""Records that mark all the entities of a text, and the relations among them."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain

from ...files.cells import is_list, list_of, text_of
from ...files.grids import Record
from ...runtime.errors import InputError
from ..annotated import AnnotatedDocument, Mention
from .spans import Tokens, edges


@contextmanager
def _as_in(layout: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"this looks like {layout}'s layout, but does not fit it ({reprlib.repr(error)})") from None


def docred(line: int, record: Record) -> list[AnnotatedDocument]:
    """It has no ids, so an entity is its longest name."""
    with _as_in("DocRED"):
        sentences = [list_of(sentence, "a sentence") for sentence in list_of(record["sentences"], "the sentences")]
        tokens, firsts = Tokens(chain(*sentences)), list(accumulate(map(len, sentences), initial=0))
        ids, mentions = [], []
        for entity in record["vertex_set"]:
            ids.append(max((text_of(mention["name"]) for mention in entity), key=len, default=""))
            for mention in entity:
                start, end = (firsts[mention["sent_id"]] + edge for edge in edges(mention["pos"]))
                mentions.append(Mention(*tokens.span(start, end), ids[-1], text_of(mention.get("type")) or None))
        labels = record.get("relation")
        if isinstance(labels, dict):  # the Hub's copy has a list for each field
            columns = zip(labels["head"], labels["relation_id"], labels["tail"], strict=False)
            labels = [{"h": head, "r": relation, "t": tail} for head, relation, tail in columns]
        facts = None if labels is None else [(ids[fact["h"]], text_of(fact["r"]), ids[fact["t"]]) for fact in labels]
    ends = sorted({min(tokens.starts[first], len(tokens.text)) for first in firsts[1:]})
    return [AnnotatedDocument(line, text_of(record.get("title")) or str(line), tokens.text, ends, mentions, facts)]


def has_tokens(record: Record) -> bool:
    return is_list(record.get("tokens", record["text"]))


def conll04(line: int, record: Record) -> list[AnnotatedDocument]:
    """A relation points at two entities by their numbers. Those are listed, or given as a tag for each token."""
    with _as_in("CoNLL04"):
        tokens = Tokens(list_of(record.get("tokens", record["text"]), "the tokens"))
        if "entities" in record:
            places = [(*edges([entity["start"], entity["end"]]), entity.get("type")) for entity in record["entities"]]
        else:
            places = _tagged_spans(list_of(record["tags"], "the tags"))
        spans = [(tokens.span(start, end), text_of(kind) or None) for start, end, kind in places]
        mentions = [Mention(start, end, text_of(tokens.text[start:end]), kind) for (start, end), kind in spans]
        facts = [
            (mentions[fact["head"]].id, text_of(fact["type"]), mentions[fact["tail"]].id)
            for fact in record.get("relation", ())
        ]
    ends = [len(tokens.text)]
    return [AnnotatedDocument(line, str(line), tokens.text, ends, mentions, facts if "relation" in record else None)]


def _tagged_spans(tags: list[str]) -> list[tuple[int, int, str]]:
    """From BIO, BILOU or BIOES tags."""
    spans: list[tuple[int, int, str]] = []
    for place, tag in enumerate(tags):
        position, _, kind = tag.partition("-")
        if position in ("I", "L", "E") and spans and spans[-1][1:] == (place, kind):
            spans[-1] = spans[-1][0], place + 1, kind
        elif tag != "O":
            spans.append((place, place + 1, kind))
    return spans
