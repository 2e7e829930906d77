//! Mainframe files against those of GnuCOBOL and `iconv`.

use std::process::Command;

use crate::prerequisites::has;
use crate::sandbox::Sandbox;

impl Sandbox {
    fn shell(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]);
        self.launch(command).wait().succeeded();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Compiles `./make`, which runs `statements` to write records `R` of `r.cpy` to `in.dat`.
    fn compile(&self, statements: &str, options: &str) {
        let lines = [
            "IDENTIFICATION DIVISION. PROGRAM-ID. MAKE. ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION. FILE-CONTROL.",
            "SELECT F ASSIGN 'in.dat' ORGANIZATION SEQUENTIAL. DATA DIVISION. FILE SECTION. FD F. COPY 'r.cpy'.",
            "PROCEDURE DIVISION. OPEN OUTPUT F.",
            statements,
            "CLOSE F. STOP RUN.\n",
        ];
        self.write("make.cob", lines.join("\n"));
        self.shell(&format!("cobc -x -free {options} make.cob"));
    }

    /// Reads `in.dat` to `out.csv`, and writes it again as `out.dat`.
    fn copy(&self, options: &str) {
        let options = format!("copybook: r.cpy, {options}");
        let stages = [
            format!("in: {{type: read_file, path: in.dat, {options}}}"),
            "csv: {type: write_file, input: in, path: out.csv}".into(),
            format!("out: {{type: write_file, input: in, path: out.dat, {options}}}"),
        ];
        self.write("job.yaml", format!("stages:\n  {}\n", stages.join("\n  ")));
        self.tutti("run job.yaml --nodes 2").succeeded();
        assert_eq!(self.bytes("out.dat").escape_ascii().to_string(), self.bytes("in.dat").escape_ascii().to_string());
    }
}

/// Clauses, and values that they hold, as we print them.
const ITEMS: &[(&str, [&str; 3])] = &[
    ("PIC S9(5)V99", ["-99999.99", "0.00", "12.30"]),
    ("PIC 9(18)", ["999999999999999999", "0", "1"]),
    ("PIC S9(20)V9(18)", ["-99999999999999999999.999999999999999999", "0.000000000000000001", "7.000000000000000000"]),
    ("PIC S999 SIGN LEADING", ["-999", "0", "42"]),
    ("PIC S999 SIGN IS LEADING SEPARATE CHARACTER", ["-999", "0", "42"]),
    ("PIC SV99 TRAILING SEPARATE", ["-0.99", "0.00", "0.01"]),
    ("PIC S9(7)V99 COMP-3", ["-9999999.99", "0.00", "1234567.89"]),
    ("PIC 9(4) PACKED-DECIMAL", ["9999", "0", "1"]),
    ("PIC S9(38) COMP-3", ["-99999999999999999999999999999999999999", "0", "10000000000000001"]),
    ("PIC S99 COMP", ["-99", "0", "99"]),
    ("PIC S9(4) COMP SYNC", ["-9999", "0", "258"]),
    ("PIC X", ["a", "b", "c"]),
    ("PIC 9(9) BINARY SYNC", ["999999999", "0", "1"]),
    ("PIC S9(16)V99 COMP-4 SYNC", ["-9999999999999999.99", "0.00", "0.01"]),
    ("PIC S9(4) COMP-5", ["-32768", "0", "32767"]),
    ("PIC 9(5) COMP-X", ["99999", "0", "65536"]),
    ("BINARY-LONG UNSIGNED", ["4294967295", "0", "1"]),
    ("COMP-1", ["-1.5", "0.0", "1024.25"]),
    ("USAGE COMP-2", ["-0.125", "0.0", "123456789.5"]),
    ("PIC S99PPP", ["-99000", "0", "1000"]),
    ("PIC VPP99", ["0.0099", "0.0000", "0.0001"]),
    ("PIC X(5) JUSTIFIED RIGHT", ["abcde", "a", "a b"]),
    ("PIC A(5)", ["abcde", "a", "a b"]),
    ("PIC 9(3) BLANK WHEN ZERO", ["999", "0", "7"]),
    ("PIC Z,ZZ9.99-", ["-9999.99", "0.00", "12.05"]),
    ("PIC $$,$$9.99CR", ["-1234.50", "0.00", "234.00"]),
    ("PIC +++,++9", ["-99999", "0", "123"]),
    ("PIC ---.--", ["-0.05", "0.00", "99.99"]),
    ("PIC $**,***.**DB", ["-12345.67", "0.01", "5.00"]),
    ("PIC ZZZ.ZZ", ["0.05", "0.00", "100.00"]),
    ("PIC -99B990", ["-1234", "0", "7"]),
    ("PIC +9(3).9", ["-1.5", "0.0", "999.9"]),
];

#[test]
fn every_kind_of_item_reads_and_writes_as_gnucobol_has_it() {
    if !has("cobc") {
        return;
    }
    let sandbox = Sandbox::new();
    let items = || ITEMS.iter().enumerate();
    let entries: String = items().map(|(index, (clauses, _))| format!("  05 F{index} {clauses}.\n")).collect();
    sandbox.write("r.cpy", format!("01 R.\n{entries}"));
    let moves = |row: usize| {
        let literal =
            |value: &str| if value.starts_with(char::is_alphabetic) { format!("'{value}'") } else { value.into() };
        let moves: String =
            items().map(|(index, (_, values))| format!("MOVE {} TO F{index}\n", literal(values[row]))).collect();
        format!("MOVE SPACES TO R\n{moves}WRITE R.\n")
    };
    let line = |value: &dyn Fn(usize) -> String| (0..ITEMS.len()).map(value).collect::<Vec<_>>().join(",") + "\n";
    let rows = (0..3).map(|row| line(&|index| ITEMS[index].1[row].into()));
    let expected = line(&|index| format!("F{index}")) + &rows.collect::<String>();
    for (options, layout) in [("", ""), ("-fsign=EBCDIC", ", overpunch: true")] {
        sandbox.compile(&(0..3).map(moves).collect::<String>(), options);
        sandbox.shell("./make");
        sandbox.copy(&format!("layout: {{compiler: gnucobol{layout}}}"));
        assert_eq!(sandbox.read("out.csv"), expected);
    }
}

#[test]
fn records_of_varying_length_read_and_write_as_gnucobol_has_them() {
    if !has("cobc") {
        return;
    }
    let sandbox = Sandbox::new();
    let copybook = "01 R.\n 05 T PIC X(2).\n 05 U REDEFINES T PIC S999 COMP-3.\n 05 N PIC 9.\n \
                    05 E OCCURS 0 TO 2 DEPENDING ON N.\n  10 P PIC S9V9 COMP-3 OCCURS 2.\n";
    sandbox.write("r.cpy", copybook);
    let statements = "MOVE 'ab' TO T MOVE 2 TO N MOVE 1.1 TO P(1, 1) MOVE -1.2 TO P(1, 2)\n\
                      MOVE 2.1 TO P(2, 1) MOVE 0 TO P(2, 2) WRITE R.\n\
                      MOVE 414 TO U MOVE 0 TO N WRITE R. MOVE 1 TO N WRITE R.";
    sandbox.compile(statements, "");
    for format in 0..4 {
        sandbox.shell(&format!("COB_VARSEQ_FORMAT={format} ./make"));
        sandbox.copy(&format!("layout: {{record_format: gnucobol_{format}}}"));
        let rows = "T,U,N,P_1_1,P_1_2,P_2_1,P_2_2\nab,,2,1.1,-1.2,2.1,0.0\nAL,414,0,,,,\nAL,414,1,1.1,-1.2,,\n";
        assert_eq!(sandbox.read("out.csv"), rows);
    }
}

#[test]
fn a_table_has_its_slack_bytes_where_gnucobol_puts_them() {
    if !has("cobc") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("r.cpy", "01 R. 05 A PIC X. 05 E OCCURS 2. 10 B PIC S9(9) COMP SYNC. 10 C PIC XX. 05 D PIC X.\n");
    sandbox.compile("MOVE SPACES TO R MOVE 'a' TO A D MOVE 5 TO B(1) B(2) MOVE 'cc' TO C(1) C(2) WRITE R.", "");
    sandbox.shell("./make");
    sandbox.copy("layout: {compiler: gnucobol}");
    assert_eq!(sandbox.read("out.csv"), "A,B_1,C_1,B_2,C_2,D\na,5,cc,5,cc,a\n");
}

#[test]
fn every_byte_of_every_code_page_is_what_iconv_says() {
    if !has("iconv") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("in.dat", Vec::from_iter(0..=255_u8));
    let pages = [37, 273, 277, 278, 280, 284, 285, 297, 500, 870, 871, 1025, 1026, 1047].into_iter().chain(1140..=1149);
    let pages: Vec<String> = pages.map(|page| format!("IBM{page:03}")).collect();
    let stages = pages.iter().map(|page| {
        let whole = "layout: {record_length: fixed, delim: none}";
        format!(
            "  r{page}: {{type: read_file, path: in.dat, encoding: {page}, {whole}, columns: {{s: 'string[256]'}}}}\n  \
             t{page}: {{type: write_file, input: r{page}, path: {page}.txt, layout: {{record_delim: none}}}}\n  \
             w{page}: {{type: write_file, input: r{page}, path: {page}.dat, encoding: {page}, {whole}}}\n"
        )
    });
    sandbox.write("job.yaml", format!("stages:\n{}", stages.collect::<String>()));
    sandbox.tutti("run job.yaml --nodes 1").succeeded();
    for page in pages {
        sandbox.shell(&format!("iconv -f {page} -t UTF-8 in.dat | cmp - {page}.txt; cmp in.dat {page}.dat"));
    }
}
