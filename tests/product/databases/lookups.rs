//! Sparse lookups and surrogate keys.

use super::{on_all, on_postgres};

const IN: &str = "in: {type: read_file, path: in.csv, columns: {row: int32, key: nullable int32}}";

#[test]
fn a_sparse_lookup_gives_what_a_held_one_does() {
    on_all(|db| {
        let values: Vec<String> =
            (0..200).step_by(2).chain([10, 10]).enumerate().map(|(at, id)| format!("({id}, 'n{at}')")).collect();
        db.sql(&format!("CREATE TABLE t (id int, name text); INSERT INTO t VALUES {}", values.join(", ")));
        let row = |row: u32| format!("{row},{}\n", if row == 9 { String::new() } else { (row * 7 % 230).to_string() });
        db.write("in.csv", format!("row,key\n{}", (0..400).map(row).collect::<String>()));
        let look = |reference: &str, options: &str| {
            db.run(&format!(
                "{IN}\nall: {{type: read_database, connection: db, table: t}}
                 named: {{type: lookup, input: in, references: [{{{reference}, columns: name, {options}}}]}}
                 out: {{type: write_file, input: named, path: out.csv}}
                 bad: {{type: write_file, input: named.rejects, path: bad.csv}}"
            ))
        };
        let sparse = [
            "sparse: {connection: db, table: t}, keys: {key: id}",
            "sparse: {connection: db, query: 'SELECT name FROM t WHERE id = :key', batch: 7}",
            "sparse: {connection: db, query: 'SELECT name FROM t WHERE id = ORCHESTRATE.KEY;', batch: 1}",
        ];
        let options = [
            "if_missing: reject, if_repeated: all",
            "if_missing: continue, if_repeated: last, condition: row > 3, if_unmet: drop",
        ];
        for options in options {
            look("input: all, keys: {key: id}", options).succeeded();
            let expected = [db.read("out.csv"), db.read("bad.csv")];
            for sparse in sparse {
                look(sparse, options).succeeded();
                assert_eq!([db.read("out.csv"), db.read("bad.csv")], expected, "{sparse}, {options}");
            }
        }
        look(sparse[0], "if_missing: drop").failed_with("`t` has more than one row for key = \"10\"");
        look(sparse[0], "if_repeated: first").failed_with("`t` has no row for key = \"7\"");
    });
}

#[test]
fn the_warehouse_example_gives_its_rows() {
    let (sandbox, examples) = (crate::Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
    for name in ["connections.yaml", "load.yaml", "report.yaml"] {
        sandbox.write(name, std::fs::read(format!("{examples}/warehouse/{name}")).unwrap());
    }
    for _ in 0..2 {
        sandbox.tutti(&format!("run load.yaml -p dir={examples}/late_orders/data")).succeeded();
    }
    sandbox.tutti("run report.yaml").succeeded();
    let expected =
        "order,customer,amount,name\n1004,9,15.75,\n1005,1,640.00,Harbour Cafe\n1006,3,99.99,  corner  bakery\n";
    assert_eq!(sandbox.read("out/recent.csv"), expected);
}

fn keyed(source: &str) -> String {
    format!(
        "{IN}\nkeyed: {{type: surrogate_key, input: in, column: id, {source}}}\nout: {{type: write_file, input: keyed, path: out.csv}}"
    )
}

#[test]
fn keys_start_after_a_query() {
    on_all(|db| {
        db.sql("CREATE TABLE t (id bigint)");
        db.write("in.csv", "row,key\n1,\n2,\n");
        let after = "after: {connection: db, query: SELECT MAX(id) FROM t}";
        for (source, expected) in
            [(after.into(), "1|1| 2|2|"), (format!("{after}, state: keys, create: true"), "42|1| 43|2|")]
        {
            db.run(&keyed(&source)).succeeded();
            assert_eq!(db.rows("out.csv"), expected);
            db.sql("INSERT INTO t VALUES (41)");
        }
    });
}

#[test]
fn keys_come_from_a_sequence() {
    on_postgres(|db| {
        db.write("in.csv", "row,key\n1,\n2,\n");
        db.run(&keyed("sequence: {connection: db, name: Ids}")).failed_with("cannot use the sequence Ids");
        for expected in ["10|1| 11|2|", "12|1| 13|2|"] {
            db.run(&keyed("sequence: {connection: db, name: Ids}, create: true, start: 10")).succeeded();
            assert_eq!(db.rows("out.csv"), expected);
        }
        assert_eq!(db.sql("SELECT nextval('\"Ids\"')"), "14");
    });
}

#[test]
fn a_dimension_takes_keys_from_a_sequence() {
    on_postgres(|db| {
        db.write("in.csv", "row,key\n1,\n2,\n");
        db.write("old.csv", "id,row\n");
        let job = format!(
            "{IN}
old: {{type: read_file, path: old.csv, columns: {{id: int64, row: int32}}}}
keyed: {{type: slowly_changing_dimension, input: in, dimension: old, keys: row, surrogate_key: id, \
  sequence: {{connection: db, name: Ids}}, create: true, start: 10}}
out: {{type: write_file, input: keyed.changes, path: out.csv}}"
        );
        db.run(&job).succeeded();
        assert_eq!(db.rows("out.csv"), "10|1 11|2");

        db.write("old.csv", "id,row\n5000,7\n");
        db.run(&job).failed_with("but keys up to 5000 are in use");
        assert_eq!(db.rows("out.csv"), "10|1 11|2");
    });
}
