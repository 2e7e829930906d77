"""Every stage but those that store rows, between a delimited source and target."""

from pathlib import Path

from job_case import job, write_job
from tables import TABLES
from trial import FEWER_ROWS, RESULT, Case, Trial

EVENTS = TABLES["events"]
CHANGED = """SELECT coalesce(b.uuid, a.uuid), b.* EXCLUDE uuid, CASE WHEN a.id IS NULL THEN 1 WHEN b.id IS NULL THEN 2 ELSE 3 END
             FROM events a FULL JOIN later b ON a.uuid = b.uuid"""
MATCH = "type: match, input: people, compare: {given: name, family: name, born: date, zip: code}"


def container(size: int) -> str:
    Path("part.yaml").write_text(
        "container: part\ninputs: rows\noutput: kept\nstages:\n  kept: {type: filter, input: rows, where: amount > 0}\n"
    )
    return "result: {type: container, file: part.yaml, input: events}"


def external_target(size: int) -> Trial:
    stages = f"taken: {{type: external_target, input: events, command: cat > {RESULT}}}"
    return Trial(f"tutti run {write_job(stages, size)}", size)


# fmt: off
CASES = [
    job("aggregator", "result: {type: aggregator, input: events, group_by: account, columns: {n: Count(), paid: Sum(amount), last: Max(seen)}}",
        "SELECT account, count(*), sum(amount), max(seen) FROM events GROUP BY 1"),
    job("aggregator, floats", "result: {type: aggregator, input: events, group_by: account, columns: {a: Mean(score), b: StdDev(score), c: Variance(amount)}}",
        "SELECT account, avg(score), stddev(score), variance(amount) FROM events GROUP BY 1"),
    job("aggregator, distinct", "result: {type: aggregator, input: events, group_by: kind, columns: {n: CountDistinct(uuid)}}",
        "SELECT kind, count(DISTINCT uuid) FROM events GROUP BY 1"),
    job("aggregator, first", "result: {type: aggregator, input: events, group_by: account, order_by: seen, columns: {a: First(uuid), b: Last(kind)}}",
        "SELECT account, arg_min(uuid, seen), arg_max(kind, seen) FROM events GROUP BY 1"),
    job("change_capture", "result: {type: change_capture, before: events, after: later, keys: uuid}", f"{CHANGED} WHERE a IS DISTINCT FROM b"),
    job("change_apply", """changes: {type: change_capture, before: events, after: later, keys: uuid}
                           result: {type: change_apply, before: events, changes: changes, keys: uuid}"""),
    job("difference", "result: {type: difference, before: events, after: later, keys: uuid}", CHANGED),
    job("checksum", "result: {type: checksum, input: events}", "SELECT *, md5(concat_ws('|', *COLUMNS(*))) FROM events"),
    job("column_export, column_import", f"""joined: {{type: column_export, input: events, into: line}}
                                            result: {{type: column_import, input: joined, from: line, columns: {EVENTS.declared()}}}"""),
    job("column_generator", "result: {type: column_generator, input: events, columns: {n: int64, r: {type: int32, limit: 1000, random: true}}}",
        "SELECT *, row_number() OVER (), (random() * 1000)::INT FROM events"),
    job("combine_records, promote_subrecord", """nested: {type: combine_records, input: events, group_by: account, name: all}
                                                 result: {type: promote_subrecord, input: nested, name: all}""",
        "SELECT account, unnest(l, recursive := true) FROM (SELECT account, list(struct_pack(id, uuid, kind, seen, due, score, amount, note)) l FROM events GROUP BY 1)"),
    job("compare", "result: {type: compare, first: events, second: later}", "SELECT a < b, * FROM events a POSITIONAL JOIN later b"),
    job("compress, expand", "packed: {type: compress, input: events}\nresult: {type: expand, input: packed}"),
    job("container", container, "FROM events WHERE amount > 0"),
    job("copy", "result: {type: copy, input: events}", "FROM events"),
    job("encode, decode", "packed: {type: encode, input: events, command: cat}\nresult: {type: decode, input: packed, command: cat}"),
    job("external_filter", "result: {type: external_filter, input: events, command: cat}"),
    job("external_source", lambda size: f"result: {{type: external_source, command: cat {EVENTS.file('events', size)}, columns: {EVENTS.declared()}}}"),
    Case("external_target", external_target),
    job("filter", """result: {type: filter, input: events, where: "note like '.*ół.*[0-9]' or (score > 1 and kind <> 'view')"}""",
        "FROM events WHERE regexp_full_match(note, '.*ół.*[0-9]') OR (score > 1 AND kind <> 'view')"),
    job("funnel", "result: {type: funnel, inputs: [events, later], mode: sequence}", "FROM events UNION ALL FROM later"),
    job("funnel, sorted", "result: {type: funnel, inputs: [events, later], mode: sorted, keys: seen}", "FROM (FROM events UNION ALL FROM later) ORDER BY seen"),
    job("head", "result: {type: head, input: events, rows: 100, order_by: score desc}", "FROM events ORDER BY score DESC LIMIT 100"),
    job("head, of groups", "result: {type: head, input: events, rows: 3, partition_by: account, order_by: seen}",
        "FROM events QUALIFY row_number() OVER (PARTITION BY account ORDER BY seen) <= 3"),
    job("horizontal_pivot", "result: {type: horizontal_pivot, input: events, columns: {text: [uuid, account, kind]}}",
        "SELECT * EXCLUDE (uuid, account, kind), unnest([uuid, account, kind]) FROM events"),
    job("join", "result: {type: join, input: events, with: [{input: accounts, keys: account}]}", "FROM events JOIN accounts USING (account)"),
    job("join, full", "result: {type: join, input: events, with: [{input: later, keys: uuid, kind: full, columns: {now: amount}}]}",
        "SELECT events.*, later.amount FROM events FULL JOIN later USING (uuid)"),
    job("lookup", "result: {type: lookup, input: events, references: [{input: accounts, keys: account}]}", "FROM events JOIN accounts USING (account)"),
    job("lookup, ranges", "result: {type: lookup, input: events, references: [{input: accounts, ranges: [id >= low, id < high], columns: [tier]}]}",
        "SELECT events.*, tier FROM events ASOF JOIN accounts ON id >= low"),
    job("make_subrecord, split_subrecord", """nested: {type: make_subrecord, input: events, name: s, columns: [uuid, seen, note]}
                                              result: {type: split_subrecord, input: nested, name: s}"""),
    job("make_vector, split_vector", """nested: {type: make_vector, input: events, name: v, columns: [uuid, account, kind]}
                                        result: {type: split_vector, input: nested, name: v, length: 3}"""),
    job("match", f"result: {{{MATCH}, passes: [[family, given], [born, zip]]}}", sizes=FEWER_ROWS),
    job("match, no passes", f"result: {{{MATCH}}}", sizes=FEWER_ROWS),
    job("match_frequency", "result: {type: match_frequency, input: events, columns: [account, uuid]}",
        "SELECT 'account', account, count(*) FROM events GROUP BY 2 UNION ALL SELECT 'uuid', uuid, count(*) FROM events GROUP BY 2"),
    job("merge", "result: {type: merge, input: events, keys: uuid, updates: [{input: later, columns: {now: amount}, if_unused: drop}]}",
        "SELECT events.*, later.amount FROM events LEFT JOIN later USING (uuid)"),
    job("modify", """result: {type: modify, input: events, specifications: ["text:string = string_from_date[%dd/%mm/%yyyy](due)", "note = handle_null(note, 'none')", DROP uuid]}""",
        "SELECT * EXCLUDE (uuid, note), strftime(due, '%d/%m/%Y'), coalesce(note, 'none') FROM events"),
    job("peek", "shown: {type: peek, input: events, rows: all}\nresult: {type: copy, input: shown.lines}"),
    job("profile", "result: {type: profile, input: events}", "SUMMARIZE events"),
    job("remove_duplicates", "result: {type: remove_duplicates, input: events, keys: [account, kind], order_by: seen desc}",
        "SELECT DISTINCT ON (account, kind) * FROM events ORDER BY seen DESC"),
    job("remove_duplicates, whole rows", "both: {type: funnel, inputs: [events, later]}\nresult: {type: remove_duplicates, input: both}", "FROM events UNION FROM later"),
    job("row_generator", lambda size: f"result: {{type: row_generator, rows: {size}, columns: {{n: int64, d: {{type: date, limit: 2030-01-01}}, s: {{type: string, length: 20, random: true}}, f: {{type: float64, limit: 1, random: true}}}}}}"),
    job("sample", "result: {type: sample, input: events, every: 10}", "FROM events WHERE id % 10 = 0"),
    job("slowly_changing_dimension", """dimension: {type: copy, input: events, columns: {key: id, uuid: uuid, amount: amount, kind: kind}}
                                        result: {type: slowly_changing_dimension, input: later, dimension: dimension, keys: uuid, surrogate_key: key, type_1: [amount, kind]}
                                        changes: {type: write_file, input: result.changes, path: out/changes.csv}"""),
    job("sort", "result: {type: sort, input: events, keys: uuid}", "FROM events ORDER BY uuid"),
    job("sort, long prefix", "result: {type: sort, input: events, keys: [account, seen desc]}", "FROM events ORDER BY account, seen DESC"),
    job("sort, ignoring case", "result: {type: sort, input: events, keys: [note ignore case, score]}", "FROM events ORDER BY lower(note), score"),
    job("standardize", "result: {type: standardize, input: people, columns: {name: person_name, address: us_address, phone: phone, email: email}}", sizes=FEWER_ROWS),
    job("surrogate_key", "result: {type: surrogate_key, input: events, column: key, state: out/keys, create: true}", "SELECT row_number() OVER (), * FROM events"),
    job("survive", "result: {type: survive, input: events, group_by: account, columns: {note: longest, kind: most_frequent, amount: greatest}}",
        "SELECT account, first(COLUMNS(* EXCLUDE (account, note, kind, amount))), arg_max(note, length(note)), mode(kind), max(amount) FROM events GROUP BY 1"),
    job("switch", "routed: {type: switch, input: events, selector: kind, cases: {some: [click, cart]}, if_unmatched: drop}\nresult: {type: copy, input: routed.some}",
        "FROM events WHERE kind IN ('click', 'cart')"),
    job("tail", lambda size: f"result: {{type: tail, input: events, rows: {size // 10}}}", lambda size: f"FROM events OFFSET {size - size // 10}"),
    job("transformer", """result: {type: transformer, input: events, add: {note: UpCase(note), tenant: "Field(account, '/', 5)", net: "Round(amount / 1.2, 2)", day: TimestampToDate(seen)}}""",
        "SELECT * REPLACE (upper(note) AS note), split_part(account, '/', 5), round(amount / 1.2, 2), seen::DATE FROM events"),
    job("transformer, carried", "result: {type: transformer, input: events, partition_by: account, order_by: seen, variables: {sum: {initial: 0, from: sum + amount}}, add: {sum: sum}}",
        "SELECT *, sum(amount) OVER (PARTITION BY account ORDER BY seen ROWS UNBOUNDED PRECEDING) FROM events"),
    job("transformer, loop", """result: {type: transformer, input: events, loop: {while: "@ITERATION <= 5"}, columns: {id: id, part: "Field(uuid, '-', @ITERATION)"}}""",
        "SELECT id, unnest(string_split(uuid, '-')) FROM events"),
    job("vertical_pivot", "result: {type: vertical_pivot, input: events, group_by: account, order_by: seen, columns: [amount, kind], width: 4}",
        """SELECT account, list(amount ORDER BY n), list(kind ORDER BY n)
           FROM (SELECT *, row_number() OVER (PARTITION BY account ORDER BY seen) - 1 AS n FROM events) GROUP BY account, n // 4"""),
    job("xml_import", """marked: {type: transformer, input: events, columns: {id: id, xml: "'<e><u>' || uuid || '</u><a>' || amount || '</a></e>'"}}
                         result: {type: xml_import, input: marked, from: xml, record: /e, columns: {u: string, a: 'decimal[12,2]'}}"""),
]
# fmt: on
