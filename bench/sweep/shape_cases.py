"""The shapes of data and of jobs that can turn an operator or the planner quadratic."""

from collections.abc import Callable

from job_case import job
from trial import Case

COLUMNS = (10, 500, 5_000)
STAGES = (10, 190, 1_900)
ONE_KEY = "same: {type: transformer, input: events, add: {account: {value: one}}}\n"
SAME = "(SELECT * REPLACE ('one' AS account) FROM events)"
SMALL = "rows: {type: row_generator, rows: 1000, columns: {n: int64, s: string}}\n"
SPILL = "--memory 160MB"


def each(count: int, text: Callable[[int], str], between: str = ", ") -> str:
    return between.join(map(text, range(count)))


def chain(stage: str) -> Callable[[int], str]:
    def stages(count: int) -> str:
        names = ["rows", *(f"s{n}" for n in range(1, count)), "result"]
        return SMALL + each(count, lambda n: f"{names[n + 1]}: {{input: {names[n]}, {stage}}}", "\n")

    return stages


def fan(count: int) -> str:
    branches = each(count, lambda n: f"b{n}: {{type: filter, input: rows, where: n = {n % 1000}}}\n", "")
    return f"{SMALL}{branches}result: {{type: funnel, inputs: [{each(count, lambda n: f'b{n}')}]}}"


def wide(name: str, stages: Callable[[int], str] | str, sql: str | None = None, rows: int = 200) -> Case:
    return job(f"many columns: {name}", stages, sql, lambda _: rows, COLUMNS, "columns")


def long(name: str, stage: Callable[[int], str]) -> Case:
    return job(
        f"long: {name}",
        lambda size: f"{SMALL}result: {{input: rows, {stage(size)}}}",
        None,
        lambda _: 1000,
        (10, 500, 5_000),
        "terms",
    )


def large_values(name: str, stages: str, sql: str) -> list[Case]:
    return [
        job(f"10 kB rows: {name}", stages.replace("TABLE", "documents"), sql.replace("TABLE", "documents"), sizes=(10, 1_000, 10_000)),
        job(f"huge field: {name}", stages.replace("TABLE", "blob"), sizes=(1_000, 2_000_000, 20_000_000), unit="bytes", rows=lambda _: 3),
    ]  # fmt: skip


LINKED = "other: {type: copy, input: wide}\nresult: "
# fmt: off
CASES = [
    job("one key: join", ONE_KEY + """few: {type: row_generator, rows: 2, columns: {account: {type: string, values: [one]}, n: int32}}
                                      result: {type: join, input: few, with: [{input: same, keys: account}]}""", f"FROM {SAME} JOIN (SELECT 'one' account, range FROM range(2)) USING (account)"),
    job("one key: sort", ONE_KEY + "result: {type: sort, input: same, keys: account}", f"FROM {SAME} ORDER BY account"),
    job("one key: combine_records", ONE_KEY + "nested: {type: combine_records, input: same, group_by: account, name: all}\nresult: {type: promote_subrecord, input: nested, name: all}"),
    job("one key: survive", ONE_KEY + "result: {type: survive, input: same, group_by: account, columns: {uuid: most_frequent, note: longest}}", rows=lambda _: 1),
    job("one key: change_capture", ONE_KEY + """other: {type: transformer, input: later, add: {account: {value: one}}}
                                                result: {type: change_capture, before: same, after: other, keys: account, if_repeated: pair}"""),
    job("one key: slowly_changing_dimension", ONE_KEY + """dimension: {type: row_generator, rows: 1, columns: {key: int64, account: string, uuid: string, live: int8}}
        result: {type: slowly_changing_dimension, input: same, dimension: dimension, keys: account, surrogate_key: key, type_2: [uuid], current: live = 0, new_rows: {live: 0}, expire: {live: 1}}
        changes: {type: write_file, input: result.changes, path: out/changes.csv}"""),
    job("one key: lookup of ranges", ONE_KEY + """spans: {type: transformer, input: accounts, add: {account: {value: one}, high: high + 1000000000}}
        result: {type: lookup, input: same, references: [{input: spans, keys: account, ranges: [id >= low, id < high], if_repeated: last}]}"""),
    job("one wide range: lookup", """spans: {type: transformer, input: accounts, add: {high: If low = 0 Then 1000000000 Else high}}
        result: {type: lookup, input: events, references: [{input: spans, ranges: [id >= low, id < high], columns: [tier], if_repeated: last}]}"""),
    job("one key: match", """same: {type: transformer, input: people, add: {zip: {value: one}}}
        result: {type: match, input: same, compare: {given: name, family: name, born: date}, passes: [zip]}""", sizes=(1_000, 10_000, 100_000)),
    job("distinct keys: aggregator", "result: {type: aggregator, input: events, group_by: uuid, columns: {a: Sum(score), b: Max(note), c: Mean(amount)}}",
        "SELECT uuid, sum(score), max(note), avg(amount) FROM events GROUP BY 1"),
    job("distinct keys: survive", "result: {type: survive, input: events, group_by: uuid, columns: {kind: most_frequent}}"),
    job("distinct keys: transformer", "result: {type: transformer, input: events, partition_by: uuid, add: {nth: RowNumber()}}", "SELECT *, row_number() OVER (PARTITION BY uuid) FROM events"),
    job("distinct keys: sort of runs", "result: {type: sort, input: events, already_sorted: id, keys: seen}"),
    job("sorted input: sort", "result: {type: sort, input: events, keys: id}", "FROM events ORDER BY id"),
    job("reversed input: sort", "result: {type: sort, input: events, keys: id desc}", "FROM events ORDER BY id DESC"),
    job("reversed input: head", lambda size: f"result: {{type: head, input: events, rows: {size // 10}, order_by: id desc}}", lambda size: f"FROM events ORDER BY id DESC LIMIT {size // 10}"),
    job("unordered input: sample", "joined: {type: join, input: events, with: [{input: accounts, keys: account}]}\nresult: {type: sample, input: joined, every: 10}", rows=lambda size: size // 10),
    job("little memory: sort", "result: {type: sort, input: events, keys: uuid}", options=SPILL),
    job("little memory: join", "result: {type: join, input: events, with: [{input: later, keys: uuid, kind: left, if_clash: replace}]}", options=SPILL + " --nodes 1"),
    job("little memory: lookup", "result: {type: lookup, input: events, references: [{input: later, keys: uuid, if_missing: continue, if_clash: replace}]}", options=SPILL + " --nodes 1"),
    job("little memory: aggregator", "result: {type: aggregator, input: events, group_by: [uuid, account], columns: {a: Max(note)}}", options=SPILL),
    job("every row rejected: transformer", """tried: {type: transformer, input: events, max_rejects: all, add: {n: {type: int32, from: uuid}}}
                                              kept: {type: write_file, input: tried, path: out/kept.csv}
                                              result: {type: copy, input: tried.rejects}"""),
    *large_values("sort", "result: {type: sort, input: TABLE, keys: body}", "FROM TABLE ORDER BY body"),
    *large_values("transformer", """result: {type: transformer, input: TABLE, add: {body: "UpCase(Trim(Change(body, 'ół', 'o')))"}}""", "SELECT id, upper(trim(replace(body, 'ół', 'o'))) FROM TABLE"),
    wide("copy", "result: {type: copy, input: wide}", "FROM wide"),
    wide("sort", "result: {type: sort, input: wide, keys: c1}"),
    wide("join", lambda size: LINKED + f"{{type: join, input: wide, with: [{{input: other, keys: c0, columns: {{{each(size, lambda n: f'd{n}: c{n}')}}}}}]}}"),
    wide("change_capture", LINKED + "{type: change_capture, before: wide, after: other, keys: c0, keep: [copy]}"),
    wide("remove_duplicates", "result: {type: remove_duplicates, input: wide}"),
    wide("aggregator", lambda size: f"result: {{type: aggregator, input: wide, group_by: c0, columns: {{{each(size, lambda n: f'm{n}: Max(c{n})')}}}}}"),
    wide("transformer", lambda size: f"result: {{type: transformer, input: wide, add: {{{each(size, lambda n: f'd{n}: IsNull(c{n})')}}}}}"),
    wide("modify", lambda size: f"result: {{type: modify, input: wide, specifications: [{each(size, lambda n: f'd{n} = c{n}')}]}}"),
    wide("checksum", "result: {type: checksum, input: wide}"),
    job("many columns: vertical_pivot", lambda size: f"rows: {{type: row_generator, rows: {size * 200}, columns: {{n: int64}}}}\n"
        f"result: {{type: vertical_pivot, input: rows, columns: n, width: {size}, aggregates: {{total: Sum(n)}}}}", None, lambda _: 200, (10, 400, 4_000), "columns"),
    wide("survive", "result: {type: survive, input: wide, group_by: c0}"),
    job("many columns: profile", "result: {type: profile, input: wide}", sizes=COLUMNS, unit="columns"),
    job("many stages: transformers", chain("type: transformer, add: {n: n + 1}"), rows=lambda _: 1000, sizes=STAGES, unit="stages"),
    job("many stages: sorts", chain("type: sort, keys: n desc"), rows=lambda _: 1000, sizes=(2, 10, 100), unit="stages"),
    job("many stages: branches", fan, sizes=STAGES, unit="stages"),
    long("Else If", lambda size: f"type: transformer, add: {{m: {each(size, lambda n: f'If n = {n} Then {n * 7} Else ', '')}0}}"),
    long("concatenation", lambda size: f"type: transformer, add: {{m: {each(size, lambda _: 's', ' || ')}}}"),
    long("variables", lambda size: f"type: transformer, variables: {{v0: n, {each(size, lambda n: f'v{n + 1}: v{n} + 1')}}}, add: {{m: v{size}}}"),
    long("filter", lambda size: f"type: filter, where: n >= {size} or {each(size, lambda n: f'n = {n}', ' or ')}"),
]
# fmt: on
