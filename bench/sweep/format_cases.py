"""Every format and store, written from delimited text and read back into it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl
import xlsxwriter
from job_case import by_duckdb, write_job
from shape_cases import COLUMNS
from tables import TABLES, Table, named_in
from trial import FEWER_ROWS, OUT, RESULT, ROWS, Case, Trial, occurrences, shell

EVENTS = TABLES["events"]
POLARS_TYPES: dict[str, pl.DataType] = {
    "BIGINT": pl.Int64(),
    "STRING": pl.String(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us"),
    "DOUBLE": pl.Float64(),
    "DECIMAL(12,2)": pl.Decimal(12, 2),
}
WIDTHS = dict(zip(EVENTS.columns, [8, 36, 60, 6, 26, 10, 24, 10, 20], strict=True))
FIXED = ", ".join(f"{name}: '{kind} {{width={WIDTHS[name]}}}'" for name, (kind, _) in EVENTS.columns.items())
COPYBOOK = '"01 R.\\n 05 ID PIC S9(9) COMP.\\n 05 UUID PIC X(36).\\n 05 ACCOUNT PIC X(60).\\n 05 AMOUNT PIC S9(10)V99 COMP-3.\\n"'
PACKED = f"copybook: {COPYBOOK}, encoding: cp037"
PACKED_BYTES = 4 + 36 + 60 + 7
DATASTAGE = "format: records, layout: {final_delim: end, delim: '|', quote: single, null_field: ''}"


def polars_scan(table: Table, path: Path | str) -> pl.LazyFrame:
    return pl.scan_csv(path, schema={name: POLARS_TYPES[kind] for name, kind in table.sql_types().items()})


def duckdb_scan(table: Table, path: Path) -> str:
    if path.suffix == ".parquet":
        return f"'{path}'"
    return f"read_json('{path}', columns = {table.sql_types()})" if "json" in path.suffix else table.scan(path)


def duckdb_count(path: Path) -> int:
    rows = f"read_json_objects('{path}')" if "json" in path.suffix else f"'{path}'"
    return duckdb.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]


def set_rows(path: Path) -> int:
    return int(shell(f"dsrecords {path}").split()[0])


@dataclass(frozen=True)
class Format:
    name: str
    extension: str
    # Keys of the writing and the reading stage. COLUMNS stands for the table's.
    write: str = "type: write_file"
    read: str = "type: read_file, columns: COLUMNS"
    # The options of DuckDB's COPY, if it has the format. It then makes the file that is read.
    copy: str | None = None
    count: Callable[[Path], int] = duckdb_count
    table: str = "events"
    sizes: tuple[int, int, int] = ROWS
    unit: str = "rows"

    def rows(self, size: int) -> int:
        return duckdb.execute(f"SELECT count(*) FROM {self.source(size).rows.format(n=size)}").fetchall()[0][0]

    def source(self, size: int) -> Table:
        return named_in(self.table, size)[self.table]

    def writing_job(self, size: int, path: Path) -> str:
        return "tutti run " + write_job(f"stored: {{input: {self.table}, path: {path}, {self.write}}}", size)

    def writing(self, size: int) -> Trial:
        path, table = OUT / f"rows.{self.extension}", self.source(size)
        peers = {} if self.copy is None else {"DuckDB": by_duckdb(f"FROM {self.table}", size, path, self.copy)}
        if self.name in ("parquet", "jsonl"):
            rows = polars_scan(table, table.file(self.table, size))
            peers["Polars"] = lambda: (rows.sink_parquet if self.name == "parquet" else rows.sink_ndjson)(path)
        return Trial(self.writing_job(size, path), self.rows(size), lambda: self.count(path), peers)

    def reading(self, size: int) -> Trial:
        path, table, peers = Path(f"rows.{self.extension}"), self.source(size), {}
        if self.copy is None:
            shell(self.writing_job(size, path))
        else:
            by_duckdb(f"FROM {self.table}", size, path, self.copy)()
            peers["DuckDB"] = by_duckdb(f"FROM {duckdb_scan(table, path)}", size)
        if self.name == "parquet":
            peers["Polars"] = lambda: pl.scan_parquet(path).sink_csv(RESULT)
        stage = f"result: {{path: {path}, {self.read.replace('COLUMNS', table.declared())}}}"
        return Trial(f"tutti run {write_job(stage, size)}", self.rows(size), peers=peers)


def parquet(compression: str) -> Format:
    copy = f"(COMPRESSION {compression.replace('none', 'uncompressed')})"
    name = "parquet" if compression == "zstd" else f"parquet, {compression}"
    return Format(name, "parquet", f"type: write_file, compression: {compression}", "type: read_file", copy)


def xml_rows(path: Path) -> int:
    return occurrences(path, "<row>")


FORMATS = [
    Format("delimited, gzip", "csv.gz", copy="", sizes=FEWER_ROWS),
    Format("delimited, zstd", "csv.zst", copy=""),
    parquet("zstd"),
    parquet("snappy"),
    parquet("none"),
    Format("parquet, gzip", "parquet", "type: write_file, compression: gzip", "type: read_file", "(COMPRESSION gzip)", sizes=FEWER_ROWS),
    Format("jsonl", "jsonl", copy="(FORMAT json)"),
    Format("json", "json", copy="(FORMAT json, ARRAY)"),
    Format("xml", "xml", count=xml_rows),
    Format("fixed", "txt", f"type: write_file, format: fixed, columns: {{{FIXED}}}", f"type: read_file, format: fixed, columns: {{{FIXED}}}", count=occurrences),
    Format("records, delimited", "txt", f"type: write_file, {DATASTAGE}", f"type: read_file, {DATASTAGE}, columns: COLUMNS", count=occurrences),
    Format("records, EBCDIC", "dat", f"type: write_file, {PACKED}", f"type: read_file, {PACKED}", count=lambda path: path.stat().st_size // PACKED_BYTES),
    Format("data set", "ds", "type: write_data_set", "type: read_data_set", count=set_rows),
    Format("file set", "fs", "type: write_file_set", "type: read_data_set", count=set_rows),
    Format("lookup file set", "fs", "type: write_lookup_file_set, keys: uuid", "type: read_data_set", count=set_rows),
]  # fmt: skip
for shape, table, sizes, unit in [
    ("many columns", "wide", COLUMNS, "columns"),
    ("huge field", "blob", (1_000, 2_000_000, 20_000_000), "bytes"),
]:
    FORMATS += [
        Format(f"{extension}, {shape}", extension, count=count, table=table, sizes=sizes, unit=unit)
        for extension, count in [("parquet", duckdb_count), ("jsonl", occurrences), ("xml", xml_rows)]
    ]


def reader(path: str, size: int, keys: str = "") -> str:
    return "tutti run " + write_job(
        f"result: {{type: read_file, path: '{path}', columns: {EVENTS.declared()}, {keys}}}", size
    )


def excel(size: int) -> Trial:
    rows = duckdb.execute(
        f"SELECT * REPLACE (amount::DOUBLE AS amount, date_trunc('second', seen) AS seen) FROM ({EVENTS.query(size)})"
    )
    options = {"strings_to_urls": False, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook("rows.xlsx", options) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(EVENTS.columns), *rows.fetchall()]):
            sheet.write_row(number, 0, row)
    return Trial(
        reader("rows.xlsx", size), size, peers={"Polars": lambda: pl.read_excel("rows.xlsx").write_csv(RESULT)}
    )


def utf16(size: int) -> Trial:
    Path("rows.csv").write_text(EVENTS.file("events", size).read_text("utf-8"), "utf-16")
    return Trial(reader("rows.csv", size), size)


def many_files(size: int) -> Trial:
    header, *lines = EVENTS.file("events", ROWS[1]).read_bytes().splitlines(keepends=True)
    for number in range(size):
        Path(f"{number}.csv").write_bytes(b"".join([header, *lines[number * 10 : number * 10 + 10]]))
    return Trial(reader("*.csv", size), size * 10, peers={"DuckDB": by_duckdb(f"FROM {EVENTS.scan('*.csv')}", size)})


def parquet_to_parquet(size: int) -> Trial:
    source, target = Path("rows.parquet"), OUT / "rows.parquet"
    polars_scan(EVENTS, EVENTS.file("events", size)).sink_parquet(source)
    stages = f"rows: {{type: read_file, path: {source}}}\nstored: {{type: write_file, input: rows, path: {target}}}"
    peers = {"Polars": lambda: pl.scan_parquet(source).sink_parquet(target)}
    return Trial(f"tutti run {write_job(stages, size)}", size, lambda: duckdb_count(target), dict(peers))


def load(size: int, database: Path, keys: str = "") -> str:
    Path("connections.yaml").write_text(f"store: {{driver: sqlite, path: {database}}}")
    stage = f"stored: {{type: write_database, input: events, connection: store, table: kept, table_action: create_if_missing, {keys}}}"
    return f"tutti run {write_job(stage, size, 'load.yaml')}"


def write_database(size: int, keys: str = "") -> Trial:
    def count() -> int:
        with closing(sqlite3.connect(OUT / "rows.db")) as database:
            return database.execute("SELECT count(*) FROM kept").fetchone()[0]

    command = load(size, OUT / "rows.db", keys)
    return Trial(command, size, count, before=command if keys else None)


def reading_database(stage: str) -> Callable[[int], Trial]:
    def prepare(size: int) -> Trial:
        shell(load(size, Path("rows.db"), "keys: id"))
        return Trial(f"tutti run {write_job(stage, size)}", size)

    return prepare


SPARSE = "{sparse: {connection: store, table: kept}, keys: id, columns: {was: amount}}"
CASES = [
    *(Case(f"write {it.name}", it.writing, it.sizes, it.unit) for it in FORMATS),
    *(Case(f"read {it.name}", it.reading, it.sizes, it.unit) for it in FORMATS),
    Case("read excel", excel, (1_000, 5_000, 50_000)),
    Case("read delimited, UTF-16", utf16),
    Case("read delimited, many files", many_files, (10, 500, 5_000), "files"),
    Case("parquet to parquet", parquet_to_parquet),
    Case("write SQLite", write_database, FEWER_ROWS),
    Case("upsert SQLite", lambda size: write_database(size, "mode: upsert, keys: uuid"), FEWER_ROWS),
    Case("read SQLite", reading_database("result: {type: read_database, connection: store, table: kept}"), FEWER_ROWS),
    Case("look up in SQLite", reading_database(f"result: {{type: lookup, input: events, references: [{SPARSE}]}}"), FEWER_ROWS),
]  # fmt: skip
