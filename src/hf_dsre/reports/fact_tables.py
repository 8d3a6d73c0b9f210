"""Facts as JSON Lines, CSV or Parquet. `--kb`, `--data` and `--reviewed` read each of them back."""

import csv
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from ..files.cells import FACT_COLUMNS, guarded
from ..models.facts import Fact

_SPAN = pa.list_(pa.int32())
_EVIDENCE = pa.struct(
    {
        "text": pa.string(),
        "weight": pa.float64(),
        "head": _SPAN,
        "tail": _SPAN,
        "document": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "parts": pa.list_(_SPAN),
        "levels": pa.list_(pa.map_(pa.string(), pa.float64())),
    }
)
_PATH = pa.struct({"via": pa.string(), "via_id": pa.string(), "triples": pa.list_(pa.list_(pa.string()))})
_FACTS = pa.schema(
    {
        **dict.fromkeys(("head", "relation", "tail"), pa.string()),
        **dict.fromkeys(("score", "text_score"), pa.float64()),
        "known": pa.bool_(),
        **dict.fromkeys(("head_id", "tail_id", "head_type", "tail_type", "tail_datatype"), pa.string()),
        "sentences": pa.int64(),
        "evidence": pa.list_(_EVIDENCE),
        "kb_paths": pa.list_(_PATH),
    }
)
_FACTS_IN_A_GROUP = 20_000


class FactWriter:
    """Base of the formats. `finish` follows the last fact, and `close` follows in any case."""

    encoding = "utf-8"

    def __init__(self, path: Path) -> None:
        self.file = path.open("w", encoding=self.encoding, newline="")

    def add(self, fact: Fact) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def close(self) -> None:
        self.file.close()


class JsonLinesWriter(FactWriter):
    def add(self, fact: Fact) -> None:
        self.file.write(orjson.dumps(fact).decode() + "\n")


class CsvWriter(FactWriter):
    """One row for each fact, with its best sentence, and an empty cell for a verdict."""

    encoding = "utf-8-sig"  # without the mark, Excel misreads every accent

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.rows = csv.writer(self.file)
        self.rows.writerow(FACT_COLUMNS)

    def add(self, fact: Fact) -> None:
        best = fact["evidence"][0]
        cells = {**best, **fact, "head_span": best["head"], "tail_span": best["tail"]}
        self.rows.writerow(guarded(cell) if isinstance(cell, str) else cell for cell in map(cells.get, FACT_COLUMNS))


class ParquetWriter(FactWriter):
    def __init__(self, path: Path) -> None:
        self.groups = pq.ParquetWriter(path, _FACTS, compression="zstd")
        self.waiting: list[Fact] = []

    def add(self, fact: Fact) -> None:
        self.waiting.append(fact)
        if len(self.waiting) == _FACTS_IN_A_GROUP:
            self.finish()

    def finish(self) -> None:
        self.groups.write_table(pa.Table.from_pylist(self.waiting, _FACTS))
        self.waiting = []

    def close(self) -> None:
        self.groups.close()
