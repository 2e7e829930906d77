//! Random expressions over awkward values: columns agree with rows, and nothing panics.

use fastrand::Rng;
use tutti_expr::transform::{Loop, NullOrder, Output, Source, Spec};
use tutti_expr::{Environment, Run, functions};
use tutti_record::{Result, Rules, Schema, Type};

use crate::transforms::{Row, derivations, run, schema, table};

const INTEGERS: &[&str] = &["0", "1", "2", "3", "-1", "7", "12", "100", "-128"];
const TEXTS: &[&str] = &[
    "",
    " ",
    "a",
    "A",
    "ab",
    "  a  b ",
    "12",
    "-1.5",
    "1e3",
    "007",
    "é",
    "straße ñ",
    "日本語",
    "a,b,,c",
    "2024-02-29",
    "2023-02-29",
    "13:45:00",
    "2024-02-29 13:45:00.5",
    "%yyyy%mm%dd",
    "Mon",
    "ceil",
    "true",
    "\t\0",
    "a string that is longer than any stride which is copied at once",
];
const COLUMNS: &[(&str, &str, &[&str])] = &[
    ("tiny", "int8", INTEGERS),
    ("int", "nullable int32", INTEGERS),
    ("long", "nullable int64", &["0", "5", "-9223372036854775808", "9223372036854775807", "4294967296"]),
    ("huge", "uint64", &["0", "9", "18446744073709551615"]),
    ("money", "nullable decimal[9,2]", &["0", "0.05", "-2.5", "1", "12.34", "-999.99"]),
    ("wide", "nullable decimal[38,5]", &["0", "1", "-0.00005", "999999999999999999999999999999999.99999"]),
    ("real", "nullable float64", &["0", "-0.0", "1", "1.005", "-2.5", "1e300", "1e-300", "inf", "NaN"]),
    ("single", "float32", &["0", "0.1", "-3"]),
    ("flag", "nullable bool", &["true", "false"]),
    ("text", "nullable string", TEXTS),
    ("word", "string[max=8]", &["", "a", " b ", "AB", "12", "0", "x  y"]),
    ("code", "string[3]", &["", "a", "12", "abc"]),
    ("bytes", "raw", &["", "a", "é"]),
    ("day", "nullable date", &["0001-01-01", "1969-12-31", "2024-02-29", "9999-12-31"]),
    ("clock", "time[microseconds]", &["00:00:00", "13:45:00", "23:59:59.999999"]),
    ("moment", "nullable timestamp", &["0001-01-01 00:00:00", "2024-02-29 13:45:00", "9999-12-31 23:59:59"]),
];

struct Generator {
    rng: Rng,
    input: Schema,
    /// The pure ones.
    forms: Vec<Overload>,
}

/// A name, the types of the arguments and whether each is optional, and the type of the result.
type Overload = (&'static str, Vec<(Type, bool)>, Type);

fn is_alike(left: &Type, right: &Type) -> bool {
    let is_number = |ty: &Type| ty.is_float() || ty.exact_digits().is_some();
    std::mem::discriminant(left) == std::mem::discriminant(right) || (is_number(left) && is_number(right))
}

impl Generator {
    fn new(seed: u64) -> Result<Self> {
        let mut forms = Vec::new();
        for function in functions::all() {
            let pure = function.forms().into_iter().filter(|form| form.is_pure());
            forms.extend(pure.map(|form| (function.name(), form.arguments().collect(), form.result().clone())));
        }
        let columns: Vec<_> = COLUMNS.iter().map(|&(name, ty, _)| (name, ty)).collect();
        Ok(Self { rng: Rng::with_seed(seed), input: schema(&columns)?, forms })
    }

    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.rng.usize(..from.len())].clone()
    }

    fn any_type(&mut self) -> Type {
        self.pick(&self.input.clone()).ty
    }

    fn rows(&mut self, count: usize) -> Vec<Row> {
        // Whole-column shortcuts apply only where every value is tame.
        let is_tame = self.rng.bool();
        let mut value = |&(_, ty, values): &(&str, &str, &[&str])| {
            let is_null = ty.starts_with("nullable") && !is_tame && self.rng.u8(..5) == 0;
            (!is_null).then(|| {
                self.pick(if is_tame { &values[..values.len().div_ceil(3).max(2)] } else { values }).to_owned()
            })
        };
        (0..count).map(|_| COLUMNS.iter().map(&mut value).collect()).collect()
    }

    fn leaf(&mut self, ty: &Type) -> String {
        let suits = |index: &usize| {
            is_alike(&self.input[*index].ty, ty) && (!ty.is_integer() || self.input[*index].ty.is_integer())
        };
        let (name, _, values) = COLUMNS[self.pick(&(0..COLUMNS.len()).filter(suits).collect::<Vec<_>>())];
        match self.rng.u8(..20) {
            0 => "SetNull()".into(),
            1..6 if ty.is_float() || ty.exact_digits().is_some() => self.pick(&values[..3]).into(),
            1..6 => format!("'{}'", self.pick(values)),
            _ => name.into(),
        }
    }

    fn call(&mut self, index: usize, depth: u8) -> String {
        let (name, arguments, _) = self.forms[index].clone();
        let count = self.rng.usize(arguments.iter().filter(|(_, optional)| !optional).count()..=arguments.len());
        let arguments: Vec<_> = arguments[..count].iter().map(|(ty, _)| self.expression(ty, depth)).collect();
        format!("{name}({})", arguments.join(", "))
    }

    fn expression(&mut self, ty: &Type, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let other = self.any_type();
        let choice = self.rng.u8(..12);
        let symbol = self.pick(&["+", "-", "*", "/"][..if ty.is_integer() { 3 } else { 4 }]);
        let (relation, logic) = (self.pick(&["=", "<>", "<", "<=", ">", ">="]), self.pick(&["And", "Or"]));
        let calls: Vec<_> = (0..self.forms.len()).filter(|&index| is_alike(&self.forms[index].2, ty)).collect();
        if (2..4).contains(&choice) && !calls.is_empty() {
            let index = self.pick(&calls);
            return self.call(index, depth);
        }
        let mut of = |ty: &Type| self.expression(ty, depth);
        match (choice, ty) {
            (0, _) => format!("(If {} Then {} Else {})", of(&Type::Bool), of(ty), of(ty)),
            (1, _) => format!(
                "(If {} Then {} Else If {} Then {} Else {})",
                of(&Type::Bool),
                of(ty),
                of(&Type::Bool),
                of(ty),
                of(ty)
            ),
            (4, _) => format!("{}({}, {})", if logic == "Or" { "NullToValue" } else { "MakeNull" }, of(ty), of(ty)),
            (5, _) => format!("Cast({}, '{ty}')", of(if logic == "Or" { &Type::STRING } else { ty })),
            (6..9, Type::Bool) => format!("({} {relation} {})", of(&other), of(&other)),
            (9, Type::Bool) => format!("({} {logic} {} {logic} Not({}))", of(ty), of(ty), of(ty)),
            (10, Type::Bool) => format!("IsNull({})", of(&other)),
            (11, Type::Bool) => {
                format!("IsValid{}({})", if logic == "Or" { "Date" } else { "Decimal" }, of(&Type::STRING))
            }
            (6..10, Type::String(_)) => format!("({} : {} : {})", of(ty), of(&other), of(ty)),
            (6..11, _) if is_alike(ty, &Type::Int64) => format!("({} {symbol} {})", of(ty), of(ty)),
            (11, _) if is_alike(ty, &Type::Int64) => format!("Round(-{})", of(&Type::Float64)),
            _ => self.leaf(ty),
        }
    }

    /// Whether the expression compiled and ran. A loop's variables are always evaluated a row at a time.
    fn compare(&mut self, text: &str) -> Result<bool> {
        let rules = self.pick(&[Rules::Tutti, Rules::DataStage]);
        let rows = self.rows(24);
        let input = table(&self.input, &rows)?;
        let outputs = vec![Output { columns: derivations(&[("x", "x")]), ..Output::default() }];
        let (variables, legacy_nulls) = (derivations(&[("x", text)]), self.rng.u8(..8) == 0);
        let base = Spec { input: self.input.clone(), outputs, legacy_nulls, ..Spec::default() };
        let condition = Source::Expression("Iteration() = 1".into());
        let by_row =
            Spec { looping: Some(Loop { condition, variables: variables.clone(), max_iterations: 1 }), ..base.clone() };
        let by_column = run(&Spec { variables, ..base }, rules, &input, self.pick(&[2, 7, 24, 24]));
        match (by_column, run(&by_row, rules, &input, 24)) {
            (Ok(by_column), Ok(by_row)) => {
                for (left, right) in by_column.iter().flatten().zip(by_row.iter().flatten()) {
                    assert_eq!(left, right, "{text} under {rules:?} for {rows:?}");
                }
                assert_eq!(by_column.map(|rows| rows.len()), by_row.map(|rows| rows.len()), "{text}");
                Ok(true)
            }
            (Err(by_column), Err(by_row)) => {
                assert!(![by_column, by_row].iter().any(|error| error.message.contains("internal error")), "{text}");
                Ok(false)
            }
            (by_column, by_row) => {
                assert_eq!(by_column.err(), by_row.err(), "{text} under {rules:?}");
                Ok(false)
            }
        }
    }
}

#[test]
fn columns_agree_with_rows_for_random_expressions() {
    let mut generator = Generator::new(3).unwrap();
    let mut ran = 0;
    for _ in 0..3000 {
        let (ty, depth) = (generator.any_type(), generator.rng.u8(1..4));
        let text = generator.expression(&ty, depth);
        ran += usize::from(generator.compare(&text).unwrap());
    }
    assert!(ran > 1800, "only {ran} ran");
}

#[test]
fn columns_agree_with_rows_for_every_function() {
    let mut generator = Generator::new(4).unwrap();
    let (mut ran, count) = (0, 8 * generator.forms.len());
    for index in 0..count {
        let text = generator.call(index / 8, 0);
        ran += usize::from(generator.compare(&text).unwrap());
    }
    assert!(2 * ran > count, "only {ran} of {count} ran");
}

#[test]
fn running_totals_and_key_breaks_agree_with_the_row_loop() {
    const TYPES: [&str; 5] = ["int8", "int64", "decimal[5,2]", "decimal[18,0]", "decimal[38,12]"];
    let mut generator = Generator::new(6).unwrap();
    let mut ran = 0;
    for _ in 0..1000 {
        let mut amount =
            || generator.pick(&["tiny", "NullToZero(money)", "int", "1", "wide", "6 * tiny", "last", "huge"]);
        let sums = [format!("total + {}", amount()), format!("{} + total", amount()), format!("total - {}", amount())];
        let (first, sum) = (amount(), generator.pick(&[&sums[0], &sums[1], &sums[2], "total"]));
        let total =
            [sum.to_owned(), format!("If changed Then {first} Else {sum}"), format!("If flag Then {sum} Else {first}")];
        let (total, last) = (generator.pick(&total), generator.pick(&["tiny", "int", "tiny * 2"]));
        let list =
            [("changed", "word <> seen"), ("total", &total), ("seen", "word"), ("last", last), ("cycle", "cycle * 1")];
        let mut variables = derivations(&list);
        for (variable, initial) in variables[1..].iter_mut().zip(["2", "'a'", "3", "1"]) {
            variable.initial = Some(Source::Expression(initial.into()));
        }
        variables[1].ty = generator.rng.bool().then(|| generator.pick(&TYPES).parse().unwrap());
        let (rules, rows) = (generator.pick(&[Rules::Tutti, Rules::DataStage]), generator.rows(20));
        let (input, batch_rows) = (table(&generator.input, &rows).unwrap(), generator.pick(&[1, 3, 20]));
        let partition_by = if generator.rng.bool() { vec!["single".into()] } else { Vec::new() };
        // A variable that has no shortcut sends all the others through the row loop with it.
        let [scanned, looped] = ["1", "cycle"].map(|extra| {
            let columns = derivations(&[("a", "changed"), ("b", "total"), ("c", "seen"), ("d", extra)]);
            let (outputs, variables) = (vec![Output { columns, ..Output::default() }], variables.clone());
            let variables = variables[..if extra == "1" { 4 } else { 5 }].to_vec();
            let spec = Spec {
                input: generator.input.clone(),
                variables,
                outputs,
                partition_by: partition_by.clone(),
                ..Spec::default()
            };
            run(&spec, rules, &input, batch_rows)
        });
        assert_eq!(scanned, looped, "{variables:?} under {rules:?}");
        ran += usize::from(scanned.is_ok());
    }
    assert!(ran > 700, "only {ran} ran");
}

#[test]
fn unchecked_slicing_agrees_with_checked() {
    for text in TEXTS {
        for (start, end) in (0..12).flat_map(|start| (0..12).map(move |end| (start, end))) {
            assert_eq!(tutti_expr::adapter::between(text, start, end), text.get(start..end).unwrap_or_default());
        }
    }
}

#[test]
fn damaged_text_is_refused_or_accepted_but_never_panics() {
    const PIECES: [&str; 24] = [
        "(",
        ")",
        "[",
        "]",
        ",",
        "'",
        "\"",
        "`",
        "${",
        "}",
        "$",
        "@",
        ".",
        "e",
        "é",
        " If ",
        " Else ",
        " Not ",
        "-",
        "^",
        " is ",
        " between ",
        " like ",
        "99999999999999999999999999999999999999999",
    ];
    let mut generator = Generator::new(5).unwrap();
    let mut refused = 0;
    for _ in 0..6000 {
        let (ty, depth) = (generator.any_type(), generator.rng.u8(1..3));
        let mut text: Vec<char> = generator.expression(&ty, depth).chars().collect();
        for _ in 0..generator.rng.u8(1..3) {
            let start = generator.rng.usize(..=text.len());
            let end = text.len().min(start + generator.rng.usize(..3));
            text.splice(start..end, generator.pick(&PIECES).chars());
        }
        let text = String::from_iter(text).as_str().into();
        let source = if generator.rng.u8(..4) == 0 {
            Source::Clause(text, Some(NullOrder::First))
        } else {
            Source::Expression(text)
        };
        let outputs = vec![Output { condition: Some(source), ..Output::default() }];
        let spec = Spec { input: generator.input.clone(), outputs, ..Spec::default() };
        let environment =
            Environment { rules: generator.pick(&[Rules::Tutti, Rules::DataStage]), ..Environment::default() };
        if let Err(error) = tutti_expr::transform::Program::compile(spec, environment, Run::default()) {
            assert_eq!(error.kind, tutti_record::ErrorKind::Invalid, "{error}");
            refused += 1;
        }
    }
    assert!((3000..6000).contains(&refused), "{refused} were refused");
}
