"""A DuckDB database in a scratch folder, for grouping more rows than memory holds."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import torch

MAX_THREADS, MEGABYTES_PER_THREAD = 8, 400  # each thread needs room for its own share of a sort or a join
ROW = "(file_index::BIGINT << 32) + file_row_number"  # a number for each row of a view


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection, self.execute, self.sql = connection, connection.execute, connection.sql

    def add_table(self, name: str, table: pa.Table) -> None:
        self.connection.from_arrow(table).create(name)

    def add_view(self, name: str, paths: Sequence[Path], columns: str) -> None:
        """Of Parquet files. `columns` may use `file_index` and `file_row_number`."""
        files = duckdb.ConstantExpression([glob.escape(str(path)) for path in paths])
        self.execute(f"CREATE VIEW {name} AS SELECT {columns} FROM read_parquet({files}, hive_partitioning = false)")

    def one(self, query: str) -> int:
        return self.execute(query).fetchall()[0][0]

    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        """On a cursor of its own, because another statement on the same one would end the stream."""
        with self.connection.cursor() as cursor, _stopped_on_exit(cursor):
            yield from cursor.sql(query).to_arrow_reader(20_000)


@contextmanager
def _stopped_on_exit(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """After Ctrl-C a query goes on in DuckDB's threads, and closing would wait for its end."""
    try:
        yield
    finally:
        with suppress(duckdb.ConnectionException):  # an abandoned stream may outlive its database
            connection.interrupt()


@contextmanager
def open_database(folder: Path) -> Iterator[Database]:
    threads = min(torch.get_num_threads(), MAX_THREADS)
    settings: dict[str, Any] = {"threads": threads, "preserve_insertion_order": False}
    settings["memory_limit"] = f"{MEGABYTES_PER_THREAD * (threads + 1)}MB"
    try:
        with duckdb.connect(folder / "pairs.duckdb", config=settings) as connection, _stopped_on_exit(connection):
            connection.execute("SET enable_progress_bar = false")
            yield Database(connection)
    except (duckdb.Error, RuntimeError, OSError) as error:
        # DuckDB swallows what a signal's handler raises, and raises one of these instead.
        if str(error) == "Query interrupted" or str(error).startswith("INTERRUPT Error"):
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
            raise OSError(f"Could not group the pairs in {folder.parent}, which HF_DSRE_CACHE sets: {error}") from error
        raise
