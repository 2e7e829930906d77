"""The sweep's tables, which are unlike TPC-H. Every value is a hash of its row number, so they are the same everywhere."""

import re
from dataclasses import dataclass
from pathlib import Path

import duckdb

# Beside the directory of the case that is running.
DIRECTORY = Path("../tables")
SQL_TYPES = {
    "int64": "BIGINT",
    "string": "STRING",
    "date": "DATE",
    "timestamp[microseconds]": "TIMESTAMP",
    "float64": "DOUBLE",
    "decimal[12,2]": "DECIMAL(12,2)",
}


@dataclass(frozen=True)
class Table:
    # For each column, its type and its value in SQL. That has the row's number as `i`, and the case's size as `n`.
    columns: dict[str, tuple[str, str]]
    rows: str = "range({n})"

    def declared(self) -> str:
        return "{" + ", ".join(f"{name}: '{kind}'" for name, (kind, _) in self.columns.items()) + "}"

    def sql_types(self) -> dict[str, str]:
        return {name: SQL_TYPES[kind.removeprefix("nullable ")] for name, (kind, _) in self.columns.items()}

    def query(self, size: int) -> str:
        types = self.sql_types()
        values = ", ".join(f'({value})::{types[name]} AS "{name}"' for name, (_, value) in self.columns.items())
        return f"SELECT {values} FROM (SELECT i, {size} AS n FROM {self.rows.format(n=size)} AS numbers(i))"

    def file(self, name: str, size: int) -> Path:
        path = DIRECTORY / f"{name}-{size}.csv"
        if not path.exists():
            duckdb.execute(f"COPY ({self.query(size)}) TO '{path}'")
        return path

    def scan(self, path: Path | str) -> str:
        return f"read_csv('{path}', header = true, auto_detect = false, escape = '\"', columns = {self.sql_types()})"


def number(salt: int, below: int | str, of: str = "i") -> str:
    # DuckDB's hash of two values is close to the XOR of their hashes, which would tie the columns together.
    return f"(hash({of} * 1009 + {salt}) % ({below})::UBIGINT)::BIGINT"


def one_of(salt: int, words: str, of: str = "i") -> str:
    return f"{words.split('|')}[1 + {number(salt, words.count('|') + 1, of)}]"


ACCOUNT = "'https://shop.example.com/tenants/eu-west/accounts/' || "
WORDS = 'crème|brûlée,|"quoted"|żółć|東京|привет|plain|text|Straße|<b>&'
EVENTS = {
    "id": ("int64", "i"),
    "uuid": ("string", "md5(i::STRING)::UUID"),
    # Zipf's law, over a tenth as many accounts as rows.
    "account": ("string", f"{ACCOUNT} pow(n // 10, {number(1, 10**6)} / 1e6)::INT"),
    "kind": ("string", one_of(2, "view|view|view|click|click|search|cart|order|refund")),
    "seen": ("timestamp[microseconds]", f"make_timestamp(1700000000000000 + {number(3, 10**14)})"),
    "due": ("date", f"DATE '2020-01-01' + {number(4, 2000)}::INT"),
    "score": ("nullable float64", f"if({number(5, 7)} = 0, NULL, ln(1 + {number(6, 10**9)}) - 19)"),
    "amount": ("decimal[12,2]", f"{number(7, 10**6)} / 100 - 500"),
    "note": (
        "nullable string",
        f"if({number(8, 3)} = 0, NULL, {one_of(9, WORDS)} || ' ' || {one_of(10, WORDS)} || i % 977)",
    ),
}

PERSON = "(i - (i % 4 = 3)::INT)"
SYLLABLES = "an|ber|cho|dal|el|fin|gar|hol|is|jo|kim|lo|mar|ne|os|pa|ri|son|tu|ver|wick|ya|zé|ström"


def word(salt: int, syllables: int) -> str:
    return " || ".join(one_of(salt + place, SYLLABLES, PERSON) for place in range(syllables))


# Every fourth row is the person before, with a letter added to the family name.
GIVEN, FAMILY = word(20, 2), f"{word(30, 3)} || if(i % 4 = 3, 'e', '')"
PEOPLE = {
    "id": ("int64", "i"),
    "given": ("string", GIVEN),
    "family": ("string", FAMILY),
    "born": ("date", f"DATE '1930-01-01' + {number(11, 27000, PERSON)}::INT"),
    "zip": ("string", f"10000 + {number(12, 89999, PERSON)}"),
    "name": (
        "string",
        f"{one_of(13, '|||Dr. |Mrs |mr. ')} || {GIVEN} || ' ' || {FAMILY} || {one_of(14, '||||| Jr.|, PhD')}",
    ),
    "address": (
        "string",
        (
            f"{number(15, 9000)} + 1 || {one_of(16, ' | | N | South ')} || {word(40, 2)} || "
            f"{one_of(17, ' St| Street| Ave.| Road| Blvd Apt 4| Lane #12')} || ', ' || {word(50, 2)} || "
            f"{one_of(18, ' IL | Texas |, NY | CA ')} || 10000 + {number(12, 89999, PERSON)}"
        ),
    ),
    "phone": (
        "string",
        f"{one_of(19, '(212) |+1 415-|312.')} || 200 + {number(60, 700)} || '-' || 1000 + {number(61, 8999)}",
    ),
    "email": ("string", f"{GIVEN} || '.' || i || {one_of(62, '@example.com|@Mail.Example.org')}"),
}

TABLES = {
    "events": Table(EVENTS),
    # A hundredth of the events are gone, as many are new, and a twentieth have changed.
    "later": Table(
        EVENTS | {"amount": ("decimal[12,2]", f"{EVENTS['amount'][1]} + (i % 20 = 0)::INT")},
        "range({n} // 100, {n} + {n} // 100)",
    ),
    "accounts": Table(
        {
            "account": ("string", f"{ACCOUNT} i + 1"),
            "tier": ("string", one_of(70, "free|plus|pro")),
            "low": ("int64", "i * 10"),
            "high": ("int64", "i * 10 + 10"),
        },
        "range({n} // 10)",
    ),
    "people": Table(PEOPLE),
    "documents": Table({"id": EVENTS["id"], "body": ("string", "repeat(md5(i::STRING) || ' żółć, ', 250)")}),
    "blob": Table({"id": EVENTS["id"], "body": ("string", "repeat('a \"żółć\" b, ', n // 16)")}, "range(3)"),
}


def wide(columns: int) -> Table:
    kinds = [("int64", "{}"), ("string", "'v' || {}"), ("decimal[12,2]", "{} / 100")]
    values = {f"c{n}": (kinds[n % 3][0], kinds[n % 3][1].format(f"(i * {n * 2 + 1}) % 997")) for n in range(columns)}
    return Table(values, "range(200)")


def named_in(text: str, size: int) -> dict[str, Table]:
    """The tables that a job or query names, other than in a path."""
    words = set(re.findall(r"[\w/]+", text))
    return {name: table for name, table in TABLES.items() if name in words} | (
        {"wide": wide(size)} if "wide" in words else {}
    )
