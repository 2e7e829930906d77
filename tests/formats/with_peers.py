"""Tutti's files in other programs' hands, and theirs in Tutti's.

with_peers.py TUTTI TEST    # in an empty directory
"""

import csv
import datetime as dt
import json
import subprocess
import sys
import uuid
import xml.etree.ElementTree as ET
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

Rows = list[dict[str, Any]]


def convert(source: str, target: str, rejects: bool = False, status: int = 0, **keys: Any) -> str:
    """Returns what the run printed."""
    kind = "write_data_set" if target.endswith(".ds") else "write_file"
    stages = {"in": {"type": "read_file", "path": source, **keys}, "out": {"type": kind, "input": "in", "path": target}}
    if rejects:
        stages["bad"] = {"type": "write_file", "input": "in.rejects", "path": "bad.csv"}
    Path("job.yaml").write_text(json.dumps({"stages": stages}))
    done = subprocess.run([sys.argv[1], "run", "job.yaml", "--nodes", "3"], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return " ".join(done.stderr.replace("│", " ").split())


def read(source: str, rejects: bool = False, **keys: Any) -> Rows:
    convert(source, "read.jsonl", rejects, **keys)
    return [json.loads(line, parse_float=Decimal) for line in Path("read.jsonl").read_text().splitlines()]


def rejected() -> list[tuple[str, str, str]]:
    with open("bad.csv", newline="") as text:
        return [(row["line"], row["column"], row["reason"]) for row in csv.DictReader(text)]


def same(found: object, expected: object) -> None:
    assert found == expected, f"found {str(found)[:2000]}\nexpected {str(expected)[:2000]}"


EXTREMES: dict[str, list[Any]] = {
    "bool": [False, True],
    **{f"int{bits}": [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1] for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": [0, 2**bits - 1] for bits in (8, 16, 32, 64)},
    "float32": [-0.5, 2.0**127],
    "float64": [5e-324, float("inf")],
    "decimal[9,2]": [Decimal("-9999999.99"), Decimal("9999999.99")],
    "decimal[18,0]": [Decimal(1 - 10**18), Decimal(10**18 - 1)],
    "decimal[38,10]": [Decimal("-" + "9" * 28 + "." + "9" * 10), Decimal("0.0000000001")],
    "string": ["", 'é"<\n😀'],
    "date": [dt.date.min, dt.date.max],
    "time[microseconds]": [dt.time.min, dt.time.max],
    "timestamp[microseconds]": [dt.datetime.min, dt.datetime.max],
    "vector[nullable int32]": [[], [1, None]],
    "subrecord[a nullable vector[string], b bool]": [{"a": None, "b": True}, {"a": ["x"], "b": False}],
}


def peers_read_our_files() -> None:
    columns = {f"c{nth}": f"nullable {kind}" for nth, kind in enumerate(EXTREMES)}
    three = [dict(zip(columns, values)) for values in zip(*([*pair, None] for pair in EXTREMES.values()))]
    # A few rows are written plainly, and many with dictionaries.
    for rows in (three, three * 2000):
        Path("in.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
        convert("in.jsonl", "out.parquet", columns=columns)
        same(pq.read_table("out.parquet", page_checksum_verification=True).to_pylist(), rows)
        same(pl.read_parquet("out.parquet").to_dicts(), rows)
        same(pa.table(duckdb.sql("FROM 'out.parquet'")).to_pylist(), rows)
    group = pq.read_metadata("out.parquet").row_group(0)
    for nth, pair in enumerate(list(EXTREMES.values())[:-2]):
        bounds = group.column(nth).statistics
        same([bounds.min, bounds.max, bounds.null_count], [*pair, 2000])

    convert("out.parquet", "out.ds")
    segments = [path for path in Path("..").rglob("*") if path.is_file() and path.read_bytes().startswith(b"ARROW1")]
    found = [row for path in segments for row in pa.ipc.open_file(path).read_all().to_pylist()]
    same(sorted(found, key=str), sorted(rows, key=str))

    convert("out.parquet", "out.xml")
    same([row.findtext("c14") for row in ET.parse("out.xml").getroot()[:3]], [row["c14"] for row in three])
    convert("out.parquet", "out.json")
    same([row["c8"] for row in json.loads(Path("out.json").read_text())], [row["c8"] for row in rows])


def many_row_groups_keep_their_order() -> None:
    # Each column changes its manner partway: from few values to many, from many to few, from nulls to values.
    table = """SELECT n, CASE WHEN n < 70000 THEN n % 7 ELSE hash(n) >> 40 END::INT a, hash(n) b,
        CASE WHEN n % 90000 < 40000 THEN md5(n::STRING)[:3] ELSE 'k' || n % 300 END c,
        CASE WHEN n > 100000 THEN n % 2 / 2 END d FROM range(300000) rows(n)"""
    duckdb.execute(f"COPY ({table}) TO 'in.parquet' (ROW_GROUP_SIZE 20000)")
    convert("in.parquet", "out.parquet")
    expected = pq.read_table("in.parquet")
    same(pq.read_metadata("out.parquet").num_row_groups, 2)
    assert pq.read_table("out.parquet").equals(expected)
    assert pl.read_parquet("out.parquet").equals(pl.read_parquet("in.parquet"))
    assert pa.table(duckdb.sql("FROM 'out.parquet'")).equals(expected)
    for test in ("n > 299990", "c = 'k7'", "a = 3", "b > 18446000000000000000", "d IS NULL"):
        counts = [
            duckdb.execute(f"SELECT count(*) FROM '{name}.parquet' WHERE {test}").fetchall() for name in ("in", "out")
        ]
        same(counts[1], counts[0])


def we_read_peers_parquet() -> None:
    instant = dt.datetime(2024, 2, 29, 12, 30, 0, 250000, dt.UTC)
    columns = {
        "zoned": (pa.array([instant], pa.timestamp("ns", "Asia/Tokyo")), "2024-02-29T12:30:00.250000"),
        "millis": (pa.array([-1], pa.timestamp("ms")), "1969-12-31T23:59:59.999000"),
        "clock": (pa.array([dt.time(1, 2, 3)], pa.time32("s")), "01:02:03.000000"),
        "coded": (pa.array(["a"]).dictionary_encode(), "a"),
        "large": (pa.array(["b"], pa.large_string()), "b"),
        "wide": (pa.array([Decimal("-1.25")], pa.decimal256(60, 2)), Decimal("-1.25")),
        "half": (pa.array([1.5]).cast(pa.float16()), Decimal("1.5")),
        "id": (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), str(uuid.UUID(int=255))),
        "nothing": (pa.nulls(1), None),
        "fixed": (pa.array([b"\0\xff"], pa.binary(2)), "AP8="),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), [{"key": "k", "value": 1}]),
        "deep": (pa.array([[{"a": [[1], None, []]}, None]]), [{"a": [[1], None, []]}, None]),
    }
    table = pa.table({name: array for name, (array, _) in columns.items()})
    expected = {name: value for name, (_, value) in columns.items()}
    for options in ({}, {"data_page_version": "2.0", "compression": "brotli"}, {"use_compliant_nested_type": False}):
        pq.write_table(table, "in.parquet", **options)
        same(read("in.parquet"), [expected])

    old = [dt.datetime.min, None, dt.datetime.max]
    pq.write_table(pa.table({"at": old}), "int96.parquet", use_deprecated_int96_timestamps=True)
    same(read("int96.parquet"), [{"at": at and at.isoformat(timespec="microseconds")} for at in old])

    odd = {
        "at": pa.array([0, 1, 0, 0, 0, 0], pa.timestamp("ns")),
        "n": [1.0, 2, 2.5, 300, None, 1],
        "day": pa.array([0, 0, 0, 0, 0, 2**31 - 1], pa.date32()),
    }
    pq.write_table(pa.table(odd), "odd.parquet", row_group_size=2)
    declared = {"AT": "timestamp[microseconds]", "n": "int8", "day": "date"}
    same(
        read("odd.parquet", True, columns=declared), [{"AT": "1970-01-01T00:00:00.000000", "n": 1, "day": "1970-01-01"}]
    )
    same([bad[:2] for bad in rejected()], [("2", "AT"), ("3", "n"), ("4", "n"), ("5", "n"), ("6", "day")])
    same(read("odd.parquet", columns={"at": "string"})[1], {"at": "1970-01-01 00:00:00.000000001"})
    assert 'odd.parquet, row 3, column `n`: "2.5"' in convert("odd.parquet", "x.csv", status=1, columns={"n": "int64"})
    assert "did you mean `day`?" in convert("odd.parquet", "x.csv", status=2, columns={"dayy": "date"})

    pl.DataFrame({"a": [[1, None], None]}).write_parquet("part1.parquet")
    duckdb.execute("COPY (SELECT [2]::INT[] a) TO 'part2.parquet' (PARQUET_VERSION v2, COMPRESSION lz4)")
    same(read("part*.parquet"), [{"a": [1, None]}, {"a": None}, {"a": [2]}])
    duckdb.execute("COPY (SELECT [2] a, 1 b) TO 'part3.parquet'")
    assert "part3.parquet: it has a column `b`" in convert("part*.parquet", "x.jsonl", status=1)


def we_read_workbooks() -> None:
    for options in ({}, {"date_1904": True, "constant_memory": True}):
        with xlsxwriter.Workbook("in.xlsx", options) as book:
            notes, sheet = book.add_worksheet("Notes"), book.add_worksheet("Orders")
            day, moment, code = (book.add_format({"num_format": f}) for f in ("dd/mm/yyyy", "d-mmm-yy h:mm", "00000"))
            notes.write(0, 0, "Nothing here")
            sheet.merge_range(0, 1, 0, 4, "Orders for March")
            sheet.write_row(1, 1, ["Made by", "Sales"])
            sheet.write_row(3, 1, ["ID", "Net\namount", "Day", "At", "Zip", "Paid"])
            for row, amount in [(4, 0.1 + 0.2), (5, 5.1 - 5), (7, 19.99), (8, 1.005)]:
                sheet.write_row(row, 1, [1234567890123 + row, amount])
                sheet.write_datetime(row, 3, dt.date(2024, 2, 29), day)
                sheet.write_datetime(row, 4, dt.datetime.fromisoformat("2024-02-29 23:59:59"), moment)
                sheet.write_number(row, 5, 2134, code)
                if row == 7:
                    sheet.write_formula(row, 6, "=1/0", None, "#DIV/0!")
                else:
                    sheet.write_boolean(row, 6, True)
        rest = {"day": "2024-02-29", "at": "2024-02-29T23:59:59", "zip": "02134", "paid": True}
        declared = {"id": "string", "net amount": "decimal[9,2]", "day": "date", "at": "timestamp"}
        declared |= {"zip": "string", "paid": "nullable bool"}
        expected = [
            {"id": str(1234567890127 + n), "net amount": Decimal(net), **rest} for n, net in enumerate([".3", ".1"])
        ]
        same(read("in.xlsx", True, sheet="orders", columns=declared), expected)
        too_precise = '"1.005" has more digits after the point than decimal[9,2] holds'
        same(rejected(), [("8", "paid", 'G8 has the error "#DIV/0!"'), ("9", "net amount", too_precise)])
        found = read("in.xlsx", sheet=2, errors_are_null=True, last_row=8)
        last = {
            "ID": 1234567890130,
            "Net amount": Decimal("19.99"),
            "Day": rest["day"],
            "At": rest["at"],
            "Zip": "02134",
        }
        same(found[2:], [{**last, "Paid": None}])
    assert "`Notes` and `Orders` could both be meant" in convert("in.xlsx", "x.csv", status=1)
    with xlsxwriter.Workbook("months.xlsx") as book:
        january = book.add_worksheet("January")
        january.write_row(0, 0, ["n", "only"])
        january.write_row(1, 0, [1, 2])
        book.add_worksheet("Empty")
        book.add_worksheet("February").write_column(0, 0, ["n", 3])
    assert "`January` and `February`" in convert("months.xlsx", "x.csv", status=1, columns={"n": "int8"})
    same(read("months.xlsx", columns={"only": "int8"}), [{"only": 2}])
    assert "did you mean `Orders`?" in convert("in.xlsx", "x.csv", status=1, sheet="Order")

    with zipfile.ZipFile("in.xlsx") as whole, zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as bomb:
        for name in whole.namelist():
            bomb.writestr(name, whole.read(name) + b" " * (101 << 20 if name.endswith("sheet1.xml") else 0))
    assert "limit of 100 MiB and 250 times its size" in convert("bomb.xlsx", "x.csv", status=1, sheet=1)


if __name__ == "__main__":
    globals()[sys.argv[2]]()
