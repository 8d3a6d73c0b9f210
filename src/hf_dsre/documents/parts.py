"""Documents are worked on in parts, each by one process and without any other part. The results are files."""

import hashlib
import logging
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from ..files.scratch import naming_a_full_disk
from ..runtime.errors import InputError
from ..runtime.processes import of_each_process, process_state
from ..runtime.progress import progress_bar
from .reading import Document, Unread, opened

logger = logging.getLogger(__name__)

_INDEX = "index"  # of a part's documents. It is written last, so a part that has it is whole.
_COUNTS = b"counts"
_INDEX_SCHEMA = pa.schema({"document": pa.string(), "offset": pa.int64(), "digest": pa.string()})


@dataclass
class Part:
    tables: dict[str, pa.Table]
    counts: Counter[str] = field(default_factory=Counter)


Step = Callable[[list[Document]], Part]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


class PartFolder:
    """A part's tables are the files `NAME.TABLE.parquet`. Names sort in the order of the documents."""

    def __init__(self, folder: Path, is_shared: bool = False) -> None:
        """`is_shared` says that all processes see this one folder. Otherwise each has its own, and they swap files."""
        self.folder, self.is_shared = folder, is_shared
        self.run = 1 + max((int(name.partition("-")[0]) for name in self.names()), default=0)
        self._stored: dict[tuple[str, int], set[str]] = {}
        for name in self.names():
            for row in pq.read_table(self.path(name, _INDEX)).to_pylist():
                self._stored.setdefault((row["document"], row["offset"]), set()).add(row["digest"])
        self._written: list[Path] = []
        self.skipped = 0

    def names(self) -> list[str]:
        return sorted(path.name.partition(".")[0] for path in self.folder.glob(f"*.{_INDEX}.parquet"))

    def path(self, name: str, table: str) -> Path:
        return self.folder / f"{name}.{table}.parquet"

    def paths(self, table: str) -> list[Path]:
        return [self.path(name, table) for name in self.names()]

    def counts(self) -> list[Counter[str]]:
        return [Counter(orjson.loads(pq.read_schema(path).metadata[_COUNTS])) for path in self.paths(_INDEX)]

    def work_through(self, parts: Iterable[Sequence[Document | Unread]], step: Step, threads: int = 1) -> None:
        """Processes take the parts in turn. When this returns, each can read the results of all."""
        state = process_state()
        of_each_process(None)  # none may write before all have seen what the folder holds
        mine = islice(enumerate(parts), state.process_index, None, state.num_processes)
        running: deque[Future[int]] = deque()
        with ThreadPoolExecutor(threads) as pool, progress_bar("Reading", "sentences") as progress:
            for number, items in mine:
                documents = self.lacking(opened(items))
                if threads == 1:  # where Ctrl-C need not wait for the part's end
                    progress.update(self.add(documents, step, number))
                    continue
                running.append(pool.submit(self.add, documents, step, number))
                if len(running) > threads:
                    progress.update(running.popleft().result())
            progress.update(sum(future.result() for future in running))
        self.join_processes()
        if skipped := sum(of_each_process(self.skipped)):
            logger.info(f"{self.folder} already had {skipped:,} of the documents.")

    def lacking(self, documents: Iterable[Document]) -> list[Document]:
        lacking = []
        for document in documents:
            if (stored := self._stored.get((_storable(document.id), document.offset))) is None:
                lacking.append(document)
            elif _digest(document.text) in stored:
                self.skipped += document.offset == 0
            else:
                raise InputError(
                    f"{self.folder} has another text for the document {document.id!r:.60}. Give a new document an id "
                    "of its own. For one that was edited, use a new store."
                )
        return lacking

    def add(self, documents: list[Document], step: Step, number: int = 0) -> int:
        """Returns the number of their sentences."""
        if not documents:
            return 0
        part, digests = step(documents), [_digest(document.text) for document in documents]
        ids, offsets = [_storable(each.id) for each in documents], [each.offset for each in documents]
        index = pa.table([ids, offsets, digests], _INDEX_SCHEMA.with_metadata({_COUNTS: orjson.dumps(part.counts)}))
        name = f"{self.run:05}-{number:08}-{_digest(repr([ids, digests]))}"
        for kind, table in {**part.tables, _INDEX: index}.items():
            self.write(name, kind, table)
        return part.counts["sentences"]

    def write(self, name: str, kind: str, table: pa.Table) -> None:
        partial = self.folder / f".{name}.{kind}.{os.getpid()}.partial"
        try:
            with naming_a_full_disk(self.folder):
                pq.write_table(table, partial, use_dictionary=False)
            self._written.append(partial.replace(self.path(name, kind)))
        finally:
            partial.unlink(missing_ok=True)

    def join_processes(self) -> None:
        """Wait for what the others write."""
        written, self._written = self._written, []
        most = max(of_each_process(len(written)))
        if self.is_shared or process_state().num_processes == 1:
            return
        for place in range(most):
            mine = [(path.name, path.read_bytes()) for path in written[place : place + 1]]
            for name, content in chain.from_iterable(of_each_process(mine)):
                if not (self.folder / name).exists():
                    (self.folder / name).write_bytes(content)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()  # lone surrogates
