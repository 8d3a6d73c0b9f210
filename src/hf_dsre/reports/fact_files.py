"""Writing facts to files. Users' text stays text in each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ..files.opening import PathLike
from ..files.rdf import Iris
from ..files.writing import claimed, staged_file
from ..models.facts import Fact
from ..runtime.errors import InputError
from ..runtime.processes import process_state
from .fact_graphs import EdgesWriter, NodesWriter, TrigWriter, TriplesWriter, TurtleWriter
from .fact_page import PageWriter
from .fact_tables import CsvWriter, FactWriter, JsonLinesWriter, ParquetWriter

# The first ending that fits is the file's.
_WRITERS: dict[str, type[FactWriter]] = {
    ".jsonl": JsonLinesWriter,
    ".nodes.csv": NodesWriter,
    ".edges.csv": EdgesWriter,
    ".csv": CsvWriter,
    ".parquet": ParquetWriter,
    ".nt": TriplesWriter,
    ".ttl": TurtleWriter,
    ".trig": TrigWriter,
    ".html": PageWriter,
}


def write_facts(
    facts: Iterable[Fact], output: PathLike | Sequence[PathLike], overwrite: bool = False, base_iri: str | None = None
) -> None:
    """Write to one or several files. Each one's ending chooses its format.

    Args:
        base_iri: in RDF, what comes before each id that is not an IRI, such as "https://example.org/id/".
    """
    names = [output] if isinstance(output, str | os.PathLike) else output
    kinds = {path: _writer_class(path) for path in (Path(name).expanduser() for name in names)}
    if base_iri and not any(issubclass(kind, TriplesWriter) for kind in kinds.values()):
        raise InputError("--base-iri is for RDF. Add an output that ends in .nt, .ttl or .trig.")
    iris = Iris(base_iri)
    with ExitStack() as stack:
        writers = []
        for path, kind in kinds.items() if process_state().is_main_process else ():
            stack.enter_context(claimed(path.parent, [path.name], overwrite))
            staged = stack.enter_context(staged_file(path))
            writer = kind(staged, iris) if issubclass(kind, TriplesWriter) else kind(staged)
            writers.append(stack.enter_context(closing(writer)))
        for fact in facts:
            for writer in writers:
                writer.add(fact)
        for writer in writers:
            writer.finish()


def _writer_class(path: Path) -> type[FactWriter]:
    for ending, kind in _WRITERS.items():
        if path.name.lower().endswith(ending):
            return kind
    raise InputError(f"{path}: the name must end in one of {', '.join(_WRITERS)}.")
