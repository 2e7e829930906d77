"""Cases that run a job over the tables, with DuckDB beside it."""

from collections.abc import Callable
from pathlib import Path

import duckdb
from tables import named_in
from trial import RESULT, ROWS, Case, Trial

# Text, or a function of the size that gives it.
Sized = str | Callable[[int], str]


def at_size(text: Sized, size: int) -> str:
    return text if isinstance(text, str) else text(size)


def write_job(stages: str, size: int, path: str = "job.yaml") -> str:
    """`stages` has a line for each. The tables that they name are read, and the one called `result` is written."""
    lines = [line.strip() for line in stages.strip().splitlines()]
    readers = [
        f"{name}: {{type: read_file, path: {table.file(name, size)}, columns: {table.declared()}}}"
        for name, table in named_in(stages, size).items()
    ]
    if any(line.startswith("result:") for line in lines):
        lines.append(f"written: {{type: write_file, input: result, path: {RESULT}}}")
    Path(path).write_text("stages:\n" + "".join(f"  {line}\n" for line in readers + lines))
    return path


def by_duckdb(query: str, size: int, target: Path = RESULT, options: str = "") -> Callable[[], object]:
    # DuckDB takes a file for a few rows, and would then do an ASOF join in quadratic time.
    connection = duckdb.connect(config={"asof_loop_join_threshold": 0})
    for name, table in named_in(query, size).items():
        connection.execute(f"CREATE VIEW {name} AS FROM {table.scan(table.file(name, size))}")
    return lambda: connection.execute(f"COPY ({query}) TO '{target}' {options}")


def job(
    name: str,
    stages: Sized,
    sql: Sized | None = None,
    rows: Callable[[int], int] = lambda size: size,
    sizes: tuple[int, int, int] = ROWS,
    unit: str = "rows",
    options: str = "",
) -> Case:
    """The result must have as many rows as `sql` gives, or without that as `rows` says."""

    def prepare(size: int) -> Trial:
        command = f"tutti run {write_job(at_size(stages, size), size)} {options}"
        if sql is None:
            return Trial(command, rows(size))
        return Trial(command, None, peers={"DuckDB": by_duckdb(at_size(sql, size), size)})

    return Case(name, prepare, sizes, unit)
