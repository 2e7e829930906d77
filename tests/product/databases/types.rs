//! Values arrive as they left, or the run says why not.

use super::{Way, on_all, on_each, on_postgres};

/// Each type with its least, greatest and one more value, as plain text.
pub const VALUES: &[(&str, [&str; 3])] = &[
    ("bool", ["false", "true", "true"]),
    ("int8", ["-128", "127", "0"]),
    ("int16", ["-32768", "32767", "0"]),
    ("int32", ["-2147483648", "2147483647", "0"]),
    ("int64", ["-9223372036854775808", "9223372036854775807", "0"]),
    ("uint8", ["0", "255", "1"]),
    ("uint16", ["0", "65535", "1"]),
    ("uint32", ["0", "4294967295", "1"]),
    ("uint64", ["0", "18446744073709551615", "9223372036854775808"]),
    ("float32", ["-3.4028235e38", "1e-45", "0.1"]),
    ("float64", ["-1.7976931348623157e308", "5e-324", "0.30000000000000004"]),
    ("float64", ["-inf", "inf", "NaN"]),
    ("decimal[15,2]", ["-9999999999999.99", "9999999999999.99", "0.10"]),
    ("decimal[18,18]", ["-0.999999999999999999", "0.000000000000000001", "0"]),
    ("decimal[38,0]", ["-99999999999999999999999999999999999999", "99999999999999999999999999999999999999", "10000"]),
    ("decimal[38,11]", ["-999999999999999999999999999.99999999999", "0.00000000001", "1.5"]),
    ("string", ["\"\"", "\"it's \"\"é😀\"\",\t\\N\r\n\\. \"", "007"]),
    ("string[max=3]", ["😀😀😀", " a ", "1e5"]),
    ("string[4]", ["a", "éééé", "\"\""]),
    ("raw", ["\"\"", "\\x00\\", "é\u{0}z"]),
    ("date", ["0001-01-01", "9999-12-31", "1582-10-10"]),
    ("time", ["00:00:00", "23:59:59", "12:00:01"]),
    ("time[microseconds]", ["00:00:00.000001", "23:59:59.999999", "12:00:00.5"]),
    ("timestamp", ["0001-01-01 00:00:00", "9999-12-31 23:59:59", "1969-12-31 23:59:59"]),
    ("timestamp[microseconds]", ["0001-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.5"]),
];

#[test]
fn every_type_survives_a_round_trip() {
    // SQLite's ODBC driver turns floats into text of 15 digits.
    on_each(&[Way::Sqlite, Way::Postgres, Way::PostgresByOdbc], |db| {
        let header: String = (0..VALUES.len()).map(|at| format!(",c{at}")).collect();
        let row = |id: usize| {
            VALUES.iter().map(|(_, values)| format!(",{}", values.get(id % 4).unwrap_or(&""))).collect::<String>()
        };
        let (long, rows) =
            ("long é".repeat(20_000), (0..40).map(|id| format!("{id}{}\n", row(id))).collect::<String>());
        let mut text =
            format!("id{header}\n{rows}40{}\n", row(2).replace("007", &long).replace("é\u{0}z", &long)).into_bytes();
        let raw = text.windows(2).position(|pair| pair == b"\0z").unwrap();
        text[raw + 1] = 0xff;
        db.write("in.csv", text);
        let columns: String =
            VALUES.iter().enumerate().map(|(at, (ty, _))| format!(", c{at}: 'nullable {ty}'")).collect();
        // These reach COPY, bound values, and staged rows that are read back.
        let ways =
            ["mode: insert", "commit: immediate, mode: upsert", "commit: immediate", "mode: upsert, if_repeated: all"];
        for (way, limit) in ways.into_iter().zip(["", "where: 'id >= ${least}'", "", ""]) {
            db.run(&format!(
                "in: {{type: read_file, path: in.csv, columns: {{id: int32{columns}}}}}
                 sent: {{type: write_file, input: in, path: sent.csv}}
                 put: {{type: write_database, input: in, connection: db, table: t, keys: id, table_action: replace, {way}}}"
            ))
            .succeeded();
            let read = format!(
                "got: {{type: read_database, connection: db, table: t, columns: {{id: int32{columns}}}, {limit}}}
                 sorted: {{type: sort, input: got, keys: id}}
                 out: {{type: write_file, input: sorted, path: got.csv}}"
            );
            db.run_with("parameters: {least: {type: int32, default: 0}}", &read, "").succeeded();
            let [sent, got] =
                ["sent.csv", "got.csv"].map(|name| std::fs::read(db.path(name)).unwrap().escape_ascii().to_string());
            let first_difference = sent.split(',').zip(got.split(',')).find(|(sent, got)| sent != got);
            assert!(sent == got, "{way}: {first_difference:?}");
        }
        assert_eq!(
            db.sql("SELECT c8, c14, c20 FROM t WHERE id = 1"),
            "18446744073709551615|99999999999999999999999999999999999999|9999-12-31"
        );
    });
}

/// ODBC's buffers are filled and emptied by `unsafe` calls. A long value comes back in parts of 32 KiB.
#[test]
fn odbc_carries_random_values_as_the_databases_own_client_sees_them() {
    on_each(&[Way::SqliteByOdbc, Way::PostgresByOdbc], |db| {
        let mut random = fastrand::Rng::with_seed(7);
        let mut value = |letters: &[&str], unit: usize| {
            let near = [2, 30, 255, (32 << 10) / unit, (64 << 10) / unit][random.usize(..5).min(random.usize(1..9))];
            let length = near + 2 - random.usize(..5);
            let text = (0..length).map(|at| letters[random.usize(..if length - at < 8 { letters.len() } else { 1 })]);
            Some(text.collect::<String>()).filter(|_| random.u8(..8) > 0)
        };
        let rows: Vec<_> = (0..80).map(|id| (id, value(&["a", "é", "語", "😀"], 2), value(&["b", "\0"], 1))).collect();
        // The low byte of `ħ` is a quote.
        let name = "éħ語😀".repeat(5);
        let cell = |value: &Option<String>| value.as_ref().map_or("NULL".into(), |value| format!("\"{value}\""));
        let lines = rows.iter().map(|(id, text, bytes)| format!("{id},{},{}\n", cell(text), cell(bytes)));
        db.write("in.csv", format!("id,{name},bytes\n{}", lines.collect::<String>()));
        let columns = format!("columns: {{id: int32, {name}: nullable string, bytes: nullable raw}}");
        db.run(&format!(
            "in: {{type: read_file, path: in.csv, null_text: 'NULL', {columns}}}
             sent: {{type: write_file, input: in, path: sent.csv}}
             put: {{type: write_database, input: in, connection: db, table: t, table_action: create, commit: immediate}}"
        ))
        .succeeded();

        let digits = if db.is_postgres() { "upper(encode(bytes, 'hex'))" } else { "hex(bytes)" };
        let query = format!("SELECT \"{name}\", CASE WHEN bytes IS NOT NULL THEN {digits} END FROM t ORDER BY id");
        let hex = |bytes: &str| bytes.bytes().map(|byte| format!("{byte:02X}")).collect::<String>();
        let model = rows.iter().map(|(_, text, bytes)| {
            format!("{}|{}", text.as_deref().unwrap_or("NULL"), bytes.as_deref().map_or("NULL".into(), hex))
        });
        assert!(db.sql(&query) == model.collect::<Vec<_>>().join(" "));

        db.run(
            "got: {type: read_database, connection: db, query: SELECT * FROM t ORDER BY id}
             out: {type: write_file, input: got, path: got.csv}",
        )
        .succeeded();
        assert!(db.read("got.csv") == db.read("sent.csv"));
    });
}

#[test]
fn nested_values_are_kept_as_json() {
    on_all(|db| {
        let lines = "{\"id\":1,\"v\":[1,null],\"s\":{\"a\":\"é\\n\",\"b\":\"2024-02-29\"},\"t\":{\"n\":5}}\n\
                     {\"id\":2,\"v\":null,\"s\":null,\"t\":{\"w\":\"x\"}}\n";
        let columns = "{id: int32, v: 'nullable vector[nullable int64]', s: 'nullable subrecord[a string, b date]', t: 'tagged[n int8, w string]'}";
        db.write("in.jsonl", lines);
        db.run(&format!(
            "in: {{type: read_file, path: in.jsonl, columns: {columns}}}
             put: {{type: write_database, input: in, connection: db, table: t, table_action: create}}"
        ))
        .succeeded();
        assert_eq!(db.sql("SELECT v FROM t ORDER BY id"), "[1,null] NULL");
        db.run(&format!(
            "got: {{type: read_database, connection: db, query: SELECT * FROM t ORDER BY id, columns: {columns}}}
             out: {{type: write_file, input: got, path: out.jsonl}}"
        ))
        .succeeded();
        assert_eq!(db.read("out.jsonl"), lines);
    });
}

#[test]
fn postgresqls_own_types_are_written_from_text_and_read_back() {
    on_postgres(|db| {
        let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
        db.sql(
            "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (n int NOT NULL, at timestamptz, yes boolean, id uuid, \
             doc json, bin jsonb, mood mood, list int[], amount numeric, span interval)",
        );
        let row = |n| format!("{n},2024-06-01 12:00:00.25+02,yes,{id},[1.50],\"[\"\"\\\\\"\"]\",ok,{{7}},1.5,1 day\n");
        db.write(
            "in.csv",
            format!("N,AT,yes,id,doc,bin,mood,list,amount,span\n{}", (0..20).map(row).collect::<String>()),
        );
        for commit in ["atomic", "immediate"] {
            db.run(&format!(
                "in: {{type: read_file, path: in.csv}}
                 put: {{type: write_database, input: in, connection: db, table: t, table_action: truncate, commit: {commit}}}"
            ))
            .succeeded();
            let stored = format!("2024-06-01 10:00:00.25+00|t|{id}|[1.50]|[\"\\\\\"]|ok|{{7}}|1.5|1 day");
            assert_eq!(db.sql("SELECT DISTINCT at, yes, id, doc::text, bin, mood, list, amount, span FROM t"), stored);
        }
        db.run(
            "got: {type: read_database, connection: db, table: t, where: n = 0}
             out: {type: write_file, input: got, path: out.csv}
             copy: {type: write_database, input: got, connection: db, table: t}",
        )
        .succeeded();
        assert_eq!(
            db.rows("out.csv"),
            format!("0|2024-06-01 10:00:00.250000|true|{id}|[1.50]|\"[\"\"\\\\\"\"]\"|ok|{{7}}|1.5000000000|1 day")
        );
        assert_eq!(db.sql("SELECT count(*), count(DISTINCT at) FROM t WHERE n = 0"), "2|1");
    });
}

#[test]
fn empty_text_is_null_except_in_a_column_of_text() {
    on_postgres(|db| {
        db.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (n int, a uuid, b jsonb, c mood, d int[], e inet, f text, g tsvector)");
        db.write("in.csv", "n,a,b,c,d,e,f,g\n1,,,,,,,\n");
        for commit in ["atomic", "immediate"] {
            db.run(&format!(
                "in: {{type: read_file, path: in.csv}}
                 put: {{type: write_database, input: in, connection: db, table: t, table_action: truncate, commit: {commit}}}"
            ))
            .succeeded();
            assert_eq!(db.sql("SELECT * FROM t"), "1|NULL|NULL|NULL|NULL|NULL||");
        }
    });
}

#[test]
fn nothing_is_rounded_in_silence() {
    on_each(&[Way::Sqlite, Way::Postgres, Way::PostgresByOdbc], |db| {
        db.sql("CREATE TABLE t (n bigint, day date, amount decimal(12,2), wide decimal(30,2))");
        let write = |column: &str, ty: &str, value: &str| {
            db.write("in.csv", format!("{column}\n{value}\n"));
            db.job(
                "",
                &format!(
                    "in: {{type: read_file, path: in.csv, columns: {{{column}: '{ty}'}}}}
                 put: {{type: write_database, input: in, connection: db, table: t}}"
                ),
            );
            db.tutti("run job.yaml --nodes 1")
        };
        write("n", "float64", "1.5").failed_with("in.csv, line 2: cannot write t: column `n`");
        write("day", "timestamp", "2024-01-01 10:00:00").failed_with("is not a valid date");
        write("amount", "decimal[12,3]", "1.005").failed_with("more digits after the point");
        if !db.is_postgres() {
            write("wide", "decimal[30,2]", "12345678901234567.89").failed_with("would be rounded");
        }
        write("amount", "decimal[12,3]", "1.250").succeeded();
        let read = |ty: &str| {
            db.run(&format!(
                "got: {{type: read_database, connection: db, table: t, columns: {{{ty}}}}}
                 out: {{type: write_file, input: got, path: out.csv}}"
            ))
        };
        read("amount: 'decimal[12,1]'").failed_with("column `amount`: \"1.25\" has more digits");
        read("n: int64").failed_with("declare it `nullable int64`");
        read("AMOUNT: float64").succeeded();
        assert_eq!(db.rows("out.csv"), "1.25");
    });
}
