"""The roles that the fields of labelled text play, and the names that they usually have."""

from ...files.columns import Columns

_ENTITY_NAMES = {"head": "h subject subj sub entity1 e1 em1", "tail": "t object obj entity2 e2 em2"}


def _of_entities(part: str, *endings: str) -> dict[str, str]:
    """Such as the role `head_id`, which may be called `subject_id`."""
    return {
        f"{role}_{part}": " | ".join(
            " ".join(f"{name}_{ending}" for name in [role, *names.split()]) for ending in endings
        )
        for role, names in _ENTITY_NAMES.items()
    }


COLUMNS = Columns(
    {
        "text": "text | sentence sent sentText | tokens token",
        "head": f"head | head_name head_entity em1Text | {_ENTITY_NAMES['head']} | source",
        "tail": f"tail | tail_name tail_entity em2Text | {_ENTITY_NAMES['tail']} | target",
        "relation": "relation | relations | rel predicate relation_type | label | labels",
        **_of_entities("id", "id"),
        **_of_entities("type", "type"),
        **_of_entities("span", "span", "pos"),
        **_of_entities("start", "start", "offset"),
        **_of_entities("end", "end"),
        "tokens": "tokens token",
        "annotated": "annotated anno_relation_list",
        "triples": "triple_list spo_list relationMentions | triples",
        "sentences": "sentences sents",
        "vertex_set": "vertexSet",
        "entities": "entities",
        "tags": "tags ner_tags",
        "title": "title",
        "evidence": "evidence",
        "verdict": "verdict",
        "parses": "parses",
        "corenlp": "corenlp",
    },
    required=("text",),
    example=("text", "head", "tail"),
)
