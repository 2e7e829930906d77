//! `tutti eval`, and the example jobs of the Transformer.

use std::process::Command;

use crate::sandbox::Sandbox;

/// The exit status and what was printed.
fn eval(arguments: &[&str]) -> (Option<i32>, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_tutti")).arg("eval").args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn eval_prints_the_bare_value() {
    for (arguments, value) in [
        (&["UpCase(Left('chocolate', 4)) || '/' || 7 * 6"][..], "CHOC/42\n"),
        (&["-7 / 2"], "-3.5000000000\n"),
        (&["-7 / 2", "--rules", "datastage"], "-3\n"),
        (&["--rules", "datastage", "1 < 2"], "1\n"),
        (&["7 / 2", "--rules", "datastage", "--type", "decimal[5,2]"], "3.00\n"),
        (&["n + 1", "-p", "n=41"], "42\n"),
        (&["1 + SetNull()"], "\\N\n"),
    ] {
        assert_eq!(eval(arguments), (Some(0), value.into(), String::new()), "{arguments:?}");
    }
}

#[test]
fn eval_says_what_went_wrong_or_was_bent() {
    for (arguments, status, value, remark) in [
        (&["Lefft('a', 1)"][..], 2, "", "did you mean `Left`?"),
        (&["1 / 0"], 1, "", "1 / 0: division by zero"),
        (&["300", "--type", "int8", "--rules", "datastage"], 0, "44\n", "300 is out of range for int8"),
    ] {
        let (code, stdout, stderr) = eval(arguments);
        assert_eq!((code, stdout.as_str()), (Some(status), value), "{arguments:?}");
        assert!(stderr.contains(remark), "{stderr}");
    }
}

#[test]
fn the_transformer_examples_give_their_answers() {
    let days = "day 2024-02-24 2024-02-26 2024-02-27 2024-02-28 2024-02-29 2024-03-01 2024-03-02 2024-03-04";
    let shares = "sale,region,amount,percent 1,north,50.00,20.00 2,south,10.00,33.33 3,north,125.00,50.00 \
                  4,south,20.00,66.67 5,north,75.00,30.00";
    let examples = [
        ("split_letters_and_digits.yaml", "code,letters,digits OSLO1624,OSLO,1624 R2D2,RD,22 7UP,UP,7 plain,plain,"),
        ("first_and_last_record.yaml", "sale,region,amount 1,north,50.00 5,north,75.00"),
        ("one_row_per_city.yaml", "salesman,city S-01,Lisbon S-01,Porto S-01,Faro S-02,Oslo S-02,Bergen"),
        ("share_of_group.yaml", shares),
        ("last_month.yaml -p today=2024-03-15", "first_day,last_day 2024-02-01,2024-02-29"),
        ("last_month.yaml -p today=2025-01-01", "first_day,last_day 2024-12-01,2024-12-31"),
        ("dates_but_sundays.yaml", days),
    ];
    let sandbox = Sandbox::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/transformer")).unwrap().flatten() {
        sandbox.write(
            &format!("examples/transformer/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    for (job, lines) in examples {
        for nodes in [1, 3] {
            sandbox.tutti(&format!("run examples/transformer/{job} -p out=out.csv --nodes {nodes}")).succeeded();
            assert_eq!(sandbox.read("out.csv"), lines.replace(' ', "\n") + "\n", "{job}");
        }
    }
}
