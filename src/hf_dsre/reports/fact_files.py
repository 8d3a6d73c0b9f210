"""Writing facts as JSON Lines, CSV, N-Triples or a page. Users' text stays text in each."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import orjson

from ..files.cells import Literal
from ..files.opening import PathLike
from ..files.rdf import statement
from ..files.writing import claimed, staged_file
from ..kb.vocabularies import LABEL
from ..models.facts import Fact
from ..runtime.errors import InputError
from ..runtime.processes import process_state
from .pages import render

MAX_PAGE_FACTS = 5000


class _Writer:
    encoding = "utf-8"

    def __init__(self, file: IO[str]) -> None:
        self.file = file

    def add(self, fact: Fact) -> None:
        self.file.write(orjson.dumps(fact).decode() + "\n")

    def finish(self) -> None:
        pass


class _CsvWriter(_Writer):
    """One row for each fact, with its best sentence."""

    encoding = "utf-8-sig"  # without the mark, Excel misreads every accent
    fields = ("head", "relation", "tail", "score", "known", "head_id", "tail_id", "sentences")
    evidence_fields = ("text", "document", "start", "end")
    further_fields = ("text_score", "head_type", "tail_type")

    def __init__(self, file: IO[str]) -> None:
        self.rows = csv.writer(file)
        self.rows.writerow(self.fields + self.evidence_fields + self.further_fields)

    def add(self, fact: Fact) -> None:
        cells = [*map(fact.get, self.fields), *map(fact["evidence"][0].get, self.evidence_fields)]
        cells += map(fact.get, self.further_fields)
        # A spreadsheet would run a cell that starts like a formula.
        self.rows.writerow(
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in cells
        )


class _TriplesWriter(_Writer):
    def __init__(self, file: IO[str]) -> None:
        super().__init__(file)
        self.labelled: set[str] = set()

    def add(self, fact: Fact) -> None:
        named, tail = {fact["head_id"]: fact["head"]}, fact["tail_id"]
        if "tail_datatype" in fact:
            tail = Literal(tail, datatype=fact["tail_datatype"])
        else:
            named[tail] = fact["tail"]
        self.file.write(statement(fact["head_id"], fact["relation"], tail))
        for entity, name in named.items():
            if entity not in self.labelled:
                self.labelled.add(entity)
                self.file.write(statement(entity, LABEL, Literal(name)))


class _PageWriter(_Writer):
    def __init__(self, file: IO[str]) -> None:
        super().__init__(file)
        self.facts: list[Fact] = []
        self.total = 0

    def add(self, fact: Fact) -> None:
        self.total += 1
        if self.total <= MAX_PAGE_FACTS:
            self.facts.append(fact)

    def finish(self) -> None:
        self.file.write(render("facts.html", facts=self.facts, total=self.total))


_WRITERS = {".jsonl": _Writer, ".csv": _CsvWriter, ".nt": _TriplesWriter, ".html": _PageWriter}


def write_facts(facts: Iterable[Fact], output: PathLike | Sequence[PathLike], overwrite: bool = False) -> None:
    """Write to one or several files. Each one's ending chooses its format."""
    names = [output] if isinstance(output, str | os.PathLike) else output
    paths = list(dict.fromkeys(Path(name).expanduser() for name in names))
    for path in paths:
        if path.suffix.lower() not in _WRITERS:
            raise InputError(f"{path}: the name must end in one of {', '.join(_WRITERS)}.")
    with ExitStack() as stack:
        writers = []
        for path in paths if process_state().is_main_process else ():
            stack.enter_context(claimed(path.parent, [path.name], overwrite))
            kind, staged = _WRITERS[path.suffix.lower()], stack.enter_context(staged_file(path))
            writers.append(kind(stack.enter_context(staged.open("w", encoding=kind.encoding, newline=""))))
        for fact in facts:
            for writer in writers:
                writer.add(fact)
        for writer in writers:
            writer.finish()
