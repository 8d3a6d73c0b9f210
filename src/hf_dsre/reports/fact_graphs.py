"""Facts for a graph database: as RDF, and as the node and edge files of Neo4j's import."""

import csv
from pathlib import Path

from ..files.cells import Literal
from ..files.rdf import ABOUT_A_FACT, OWN_ID, TERMS, Iris
from ..kb.decisions import digest
from ..kb.vocabularies import LABEL
from ..models.facts import Fact
from .fact_tables import FactWriter

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XSD = "http://www.w3.org/2001/XMLSchema#"
_SOURCE = "http://www.w3.org/ns/prov#wasDerivedFrom"


def _number(value: float) -> Literal:
    return Literal(str(value), datatype=_XSD + ("integer" if isinstance(value, int) else "double"))


class TriplesWriter(FactWriter):
    """The triples and the entities' labels. Each line is N-Triples, and so Turtle and TriG too."""

    def __init__(self, path: Path, iris: Iris) -> None:
        super().__init__(path)
        self.iris = iris
        self.introduced: set[str] = set()

    def add(self, fact: Fact) -> None:
        head, relation, tail = fact["head_id"], fact["relation"], fact["tail_id"]
        self._introduce(head, fact["head"])
        self._introduce(relation, None)
        if datatype := fact.get("tail_datatype"):
            tail = Literal(tail, datatype=datatype)
        else:
            self._introduce(tail, fact["tail"])
        self.state(fact, head, relation, tail)

    def state(self, fact: Fact, head: str, relation: str, tail: str) -> None:
        self.write(head, relation, tail)

    def write(self, subject: str, predicate: str, value: str) -> None:
        self.file.write(self.iris.statement(subject, predicate, value) + "\n")

    def _introduce(self, own_id: str, name: str | None) -> None:
        if own_id in self.introduced:
            return
        self.introduced.add(own_id)
        if self.iris.hides(own_id):
            self.write(own_id, OWN_ID, Literal(own_id))
        if name is not None:
            self.write(own_id, LABEL, Literal(name))

    def describe(self, fact: Fact) -> str:
        """Write its scores and sources. Returns the node that has them, which is the same in every run."""
        node = ABOUT_A_FACT + digest((fact["head_id"], fact["relation"], fact["tail_id"]))
        self.write(node, f"{TERMS}score", _number(fact["score"]))
        self.write(node, f"{TERMS}textScore", _number(fact["text_score"]))
        for item in fact["evidence"]:
            source = f"{node}/{digest((item['document'], str(item['start']), item['text']))}"
            self.write(node, _SOURCE, source)
            self.write(source, f"{TERMS}document", Literal(item["document"]))
            self.write(source, f"{TERMS}text", Literal(item["text"]))
            self.write(source, f"{TERMS}start", _number(item["start"]))
            self.write(source, f"{TERMS}end", _number(item["end"]))
        return node


class TurtleWriter(TriplesWriter):
    """Each fact is also an `rdf:Statement`, which every store can hold."""

    def state(self, fact: Fact, head: str, relation: str, tail: str) -> None:
        self.write(head, relation, tail)
        node = self.describe(fact)
        parts = {"type": f"{_RDF}Statement", "subject": head, "predicate": relation, "object": tail}
        for role, term in parts.items():
            self.write(node, _RDF + role, term)


class TrigWriter(TriplesWriter):
    """Each fact is a named graph, which the default graph describes."""

    def state(self, fact: Fact, head: str, relation: str, tail: str) -> None:
        node = self.describe(fact)
        self.file.write(f"<{node}> {{ {self.iris.statement(head, relation, tail)} }}\n")


def _on_one_line(text: str) -> str:
    """Neo4j's import refuses a line break in a cell, unless it is told to expect them."""
    return " ".join(text.splitlines())


class NodesWriter(FactWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.rows, self.written = csv.writer(self.file), set[str]()
        self.rows.writerow(["id:ID", "name", "type", ":LABEL"])

    def add(self, fact: Fact) -> None:
        self._add(fact["head_id"], fact["head"], fact["head_type"], "Entity")
        self._add(fact["tail_id"], fact["tail"], fact["tail_type"], "Value" if fact.get("tail_datatype") else "Entity")

    def _add(self, own_id: str, name: str, kind: str | None, label: str) -> None:
        if own_id not in self.written:
            self.written.add(own_id)
            self.rows.writerow([_on_one_line(own_id), _on_one_line(name), kind, label])


class EdgesWriter(FactWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.rows = csv.writer(self.file)
        figures = ["score:double", "text_score:double", "known:boolean"]
        self.rows.writerow([":START_ID", ":END_ID", ":TYPE", *figures, "document", "text"])

    def add(self, fact: Fact) -> None:
        best, known = fact["evidence"][0], None if fact["known"] is None else str(fact["known"]).lower()
        triple = map(_on_one_line, (fact["head_id"], fact["tail_id"], fact["relation"]))
        source = map(_on_one_line, (best["document"], best["text"]))
        self.rows.writerow([*triple, fact["score"], fact["text_score"], known, *source])
