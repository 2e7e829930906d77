"""Times each expression of cases.tsv in Tutti and in DuckDB, and checks that their results agree."""

import argparse
import itertools
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

HERE = Path(__file__).resolve().parent
TIMER = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target")) / "release/examples/tutti-function-timer"
BATCH_ROWS = 2048  # DuckDB's vector size.

WORDS = (
    "['final', 'deposits', 'the', 'Quickly', 'regular', 'ironic', 'accounts', 'Furiously', 'bold', 'pending', "
    "'requests', 'above', 'even', 'Special', 'packages', 'sleep', 'haggle', 'theodolites', 'of', 'across']"
)


def below(limit: int, seed: int) -> str:
    """SQL for a repeatable pseudo-random number in each row."""
    return f"(hash(range * 64 + {seed}) % {limit})::BIGINT"


def word(seed: int) -> str:
    return f"{WORDS}[1 + {below(20, seed)}]"


# Each column's type in Tutti, and the SQL that makes it. Later columns may use earlier ones.
COLUMNS = {
    "i": ("int64", f"{below(2_000_000, 1)} - 1000000"),
    "j": ("int64", f"{below(1000, 2)} + 1"),
    "k": ("int64", f"{below(12, 3)} + 1"),
    "x": ("float64", f"({below(10**9, 4)} + 1) / 1e7"),
    "u": ("float64", f"{below(10**9, 5)} / 5e8 - 1"),
    "f": ("float64", "CASE WHEN k = 1 THEN 'nan' ELSE x END"),
    "m": ("decimal[12,2]", f"(({below(10**8, 6)} - 10000000) / 100)::DECIMAL(12, 2)"),
    "d": ("date", f"DATE '1990-01-01' + {below(15000, 7)}::INT"),
    "e": ("date", f"DATE '1990-01-01' + {below(15000, 8)}::INT"),
    "t": ("time", f"TIME '00:00:00' + to_seconds({below(86400, 9)})"),
    "ts": ("timestamp", "d + t"),
    "s": ("string", f"array_to_string([{', '.join(word(seed) for seed in range(10, 16))}][:2 + {below(5, 16)}], ' ')"),
    "w": ("string", word(17)),
    "p": ("string", f"repeat(' ', {below(3, 18)}) || s || repeat(' ', {below(3, 19)})"),
    "n": ("nullable int64", f"CASE WHEN {below(10, 20)} > 0 THEN i END"),
    "ns": ("nullable string", f"CASE WHEN {below(10, 21)} > 0 THEN s END"),
    "r": ("raw", "encode(s)"),
    "v": ("vector[nullable int64]", "[i, j, k]"),
    "itext": ("string", "i::VARCHAR"),
    "mtext": ("string", "m::VARCHAR"),
    "dtext": ("string", "d::VARCHAR"),
    "ttext": ("string", "t::VARCHAR"),
    "tstext": ("string", "ts::VARCHAR"),
    "dmy": ("string", "strftime(d, '%d/%m/%Y')"),
    "ddigits": ("int64", "strftime(d, '%Y%m%d')::BIGINT"),
    "tdigits": ("int64", "strftime(ts, '%H%M%S')::BIGINT"),
    "tsdigits": ("int64", "strftime(ts, '%Y%m%d%H%M%S')::BIGINT"),
    "hexed": ("string", "hex(j * 4099)"),
    "binary01": ("string", "bin(j * 4099)"),
    "b64": ("string", "to_base64(r)"),
    "url": ("string", "url_encode(s)"),
}

# These mean nothing over a plain column: they need a loop, a row cache or a sorted input, or they log or fail the run.
# The key functions need a key state or a dimension.
UNTIMED = {
    "NextSurrogateKey",
    "NextSKChain",
    "PrevSKChain",
    "Iteration",
    "SaveInputRecord",
    "GetSavedInputRecord",
    "ForceError",
    "PrintMessage",
    "PrintWarning",
    "SendCustomReport",
    "SetUserStatus",
}


@dataclass
class Case:
    expression: str
    sql: str
    repeatable: bool
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    def own_time(self) -> float:
        return min(self.ours) - min(PASSING_ON.ours)

    def ratio(self) -> float:
        return self.own_time() / min(self.theirs)


# What the stage costs whatever it derives. DuckDB's time likewise leaves out its scan and its pipeline.
PASSING_ON = Case("i", "", repeatable=True)


def read_cases() -> Iterator[Case]:
    for line in (HERE / "cases.tsv").read_text().splitlines():
        if line and not line.startswith("#"):
            expression, sql, note = [*line.split("\t"), "", ""][:3]
            yield Case(expression, sql, repeatable=note != "random")


def make_table(rows: int, path: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 1})
    columns = ", ".join(f"{sql} AS {name}" for name, (_, sql) in COLUMNS.items())
    database.execute(f"CREATE TABLE data AS SELECT {columns} FROM range({rows})")
    table = database.sql("FROM data").to_arrow_table()
    narrowed = {"m": pa.decimal64(12, 2), "v": pa.list_(pa.int64())}
    table = table.cast(pa.schema([(column.name, narrowed.get(column.name, column.type)) for column in table.schema]))
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table.combine_chunks(), max_chunksize=BATCH_ROWS)
    return database


def projection_seconds(operator: dict[str, Any]) -> float:
    own = float(operator["timing"]) if operator["type"] == "PROJECTION" else 0.0
    return own + sum(projection_seconds(child) for child in operator.get("children", []))


def time_duckdb(database: duckdb.DuckDBPyConnection, sql: str) -> float:
    profile = database.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT {sql} FROM data").fetchall()[0][1]
    return sum(projection_seconds(operator) for operator in json.loads(profile)["operator"])


def agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, float | Decimal) and isinstance(theirs, float | Decimal | int):
        return math.isclose(ours, theirs, rel_tol=1e-12)
    return ours == theirs


def check_results(database: duckdb.DuckDBPyConnection, case: Case, results: Path) -> None:
    ours = pa.ipc.open_file(results.read_bytes()).read_all().column(0).to_pylist()
    theirs = database.execute(f"SELECT {case.sql} FROM data LIMIT {len(ours)}").fetchall()
    for row, (mine, (other,)) in enumerate(zip(ours, theirs, strict=True)):
        if not agree(mine, other):
            sys.exit(f"{case.expression} gives {mine!r} in row {row}, but {case.sql} gives {other!r}")


def measure(cases: list[Case], everything: list[Case], rows: int, rounds: int, directory: Path) -> None:
    data, results = directory / "data.arrow", directory / "results.arrow"
    database = make_table(rows, data)
    command = [str(TIMER), str(data), str(results), *(f"{name}:{ty}" for name, (ty, _) in COLUMNS.items())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as timer:
        assert timer.stdin and timer.stdout
        timed = {name for case in everything for name in re.findall(r"(\w+)\(", case.expression)}
        if missing := set(timer.stdout.readline().split()) - timed - UNTIMED:
            sys.exit(f"cases.tsv lacks {', '.join(sorted(missing))}")
        for turn, case in itertools.product(range(rounds), [PASSING_ON, *cases]):
            print(case.expression, file=timer.stdin, flush=True)
            case.ours.append(float(timer.stdout.readline() or sys.exit(1)) / rows * 1e9)
            if case.sql:
                case.theirs.append(time_duckdb(database, case.sql) / rows * 1e9)
                if case.repeatable and turn == 0:
                    check_results(database, case, results)


def report(cases: list[Case]) -> bool:
    """Prints the table, slowest against DuckDB last. Returns whether none is slower."""
    paired = sorted((case for case in cases if case.sql), key=Case.ratio)
    print(f"{'Tutti ns':>9} {'DuckDB ns':>9} {'ratio':>6}  expression")
    for case in [case for case in cases if not case.sql] + paired:
        peer = f"{min(case.theirs):9.2f} {case.ratio():6.2f}" if case.sql else " " * 16
        print(f"{case.own_time():9.2f} {peer}  {case.expression}")
    print(f"Tutti's times leave out {min(PASSING_ON.ours):.2f} ns, which passing a column on unchanged takes.")
    ratios = [case.ratio() for case in paired]
    slower = sum(ratio > 1 for ratio in ratios)
    if ratios:
        print(
            f"{len(cases)} cases, {len(ratios)} beside DuckDB {duckdb.__version__}: "
            f"median ratio {statistics.median(ratios):.2f}, worst {max(ratios):.2f}, {slower} slower"
        )
    return slower == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the expressions that match this")
    parser.add_argument("--rows", type=int, default=64 * BATCH_ROWS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if sys.platform == "linux":
        # Both engines take turns on one core, so that neither wakes on a colder or busier one.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    everything = list(read_cases())
    cases = [case for case in everything if re.search(options.pattern, case.expression)]
    with tempfile.TemporaryDirectory() as directory:
        measure(cases, everything, options.rows, options.rounds, Path(directory))
    sys.exit(0 if report(cases) else 1)


if __name__ == "__main__":
    main()
