//! The grammar, the conversion table and the limits, under both sets of rules.

use tutti_expr::{UserFunction, evaluate_to_text};
use tutti_record::Rules;

/// An expression, and its value under each set of rules. `!` starts a part of an error message.
const CASES: &[(&str, &str, &str)] = &[
    // Precedence and syntax.
    ("1 + 2 * 3 - 4", "3", "3"),
    ("-2 * -3", "6", "6"),
    ("'a' : '2' + '2' : '3'", "a43", "a43"),
    ("'a' || 1 || true", "a1true", "a11"),
    ("1 = 1 Or 1 = 2 And 1 = 2", "!needs parentheses", "0"),
    ("(1 = 1 Or 1 = 2) and 2 # 3 AND 1 =< 1", "true", "1"),
    ("3 > 2 > 1", "!cannot be chained", "0"),
    ("Not 1 = 2", "true", "1"),
    ("'x' : If 1 Then 'a' : 'b' Else 'c' : 'd'", "xab", "xab"),
    ("if 1 > 2 then 1 else if 2 > 3 then 2 else 3", "3", "3"),
    ("If 1 Then 2", "!expected `Else`", "!expected `Else`"),
    ("010 + 08", "18", "18"),
    ("2012-07-20", "1985", "1985"),
    ("\"it's\" : '\\n'", "it's\\n", "it's\\n"),
    ("'$${x}'", "${x}", "${x}"),
    ("'1234567890'[5] : '1234567890' [2, 3]", "67890234", "67890234"),
    ("Lefft('a', 1)", "!unknown function", "!unknown function"),
    ("Left('a')", "!does not take 1 argument", "!does not take 1 argument"),
    // Arithmetic.
    ("7 / 2", "3.5000000000", "3"),
    ("-2 / 3", "-0.6666666667", "0"),
    ("0.1 + 0.2", "0.3", "0.30000000000000004"),
    ("1.10 * 2.5", "2.750", "2.75"),
    ("Cast('1.10', 'decimal[3,2]') * 3", "3.30", "3.3000000000"),
    ("1 / 0", "!1 / 0: division by zero", "!1 / 0: division by zero"),
    ("1e0 / 0", "!division by zero", "inf"),
    ("If 1 = 2 Then 1 / 0 Else 5", "5.0000000000", "5"),
    ("1 = 2 And 1 / 0 = 1", "false", "0"),
    ("9223372036854775807 + 1", "!out of range for int64", "!out of range for int64"),
    ("-9223372036854775808", "-9223372036854775808", "-9223372036854775808"),
    ("18446744073709551614 + 1", "18446744073709551615", "18446744073709551615"),
    ("'two' + 1", "!is not a number", "1.0"),
    // Nulls.
    ("SetNull() = SetNull()", "\\N", "\\N"),
    ("If 1 < SetNull() Then 1 Else 0", "0", "0"),
    ("@TRUE Or SetNull()", "true", "1"),
    ("@TRUE And SetNull()", "\\N", "\\N"),
    ("@FALSE And SetNull()", "false", "0"),
    ("Not(SetNull())", "\\N", "\\N"),
    ("'abc' : SetNull()", "\\N", "\\N"),
    ("If IsNull(SetNull()) Then 'NULL' Else SetNull()", "NULL", "NULL"),
    ("NullToValue(Cast(SetNull(), 'date'), '2024-01-01') > '2023-12-31'", "true", "1"),
    ("Coalesce(PartitionCount(), 1 / PartitionNumber())", "1.0000000000", "1"),
    ("Coalesce(MakeNull(PartitionCount(), 1), 1 / PartitionNumber())", "!division by zero", "!division by zero"),
    ("NullToValue(PartitionCount(), ForceError('missing'))", "1", "1"),
    // Conversions.
    ("AsFloat(0.1) = 0.1", "true", "0"),
    ("AsFloat(16777216) = 16777217", "false", "0"),
    ("'' : If PartitionCount() = 1 Then AsFloat(0.1) Else 0", "0.1", "0.1"),
    ("DecimalToDate(-201208.10)", "!not a whole number", "2012-08-10"),
    ("Cast(12345678901234567.89, 'decimal[19,2]')", "12345678901234567.89", "12345678901234567.89"),
    ("Compare('AB99', 'AB100', R)", "-1", "-1"),
    ("MatchField('a', Str('0X', 3000), 1)", "!at most 100 groups", "!at most 100 groups"),
    ("Cast(300, 'int8')", "!out of range for int8", "44"),
    ("Cast(-2.7e0, 'int32')", "!does not fit int32", "-2"),
    ("Cast(Cast('2.5', 'decimal[2,1]'), 'int32')", "!more digits after the point", "3"),
    ("Cast(1.005e0, 'decimal[5,2]')", "!does not fit", "1.01"),
    ("Cast(1000, 'decimal[4,2]')", "!out of range", "!out of range"),
    ("Cast('12.9', 'int32')", "!more digits after the point", "12"),
    ("Cast('junk', 'decimal[4,2]')", "!not a valid decimal[4,2]", "0.00"),
    ("Cast('2023-02-29', 'date')", "!not a valid date", "**********"),
    ("Cast('2024/2/9', 'date') : ''", "2024-02-09", "**********"),
    ("IsNull(Cast('25:00:00', 'time'))", "!not a valid time", "0"),
    ("Cast(Cast('2024-02-09 10:00:00', 'timestamp'), 'date')", "!but date is needed", "2024-02-09"),
    ("Cast('2024-02-09 10:00:00.5', 'timestamp')", "!fraction of a second", "2024-02-09 10:00:00"),
    ("Cast('2024-02-09', 'date') < Cast('2024-02-09 00:00:01', 'timestamp')", "true", "1"),
    ("Cast('héllo', 'string[max=2]')", "!too long", "hé"),
    ("Cast('a', 'string[3]') : '|'", "a  |", "a\0\0|"),
    ("Cast('a', 'string[3]') = 'a'", "true", "1"),
    ("Cast(Cast('', 'string[3]'), 'string[max=5]') : '|'", "   |", "|"),
    ("Cast(2450, 'decimal[7,2]') : ''", "2450.00", " 02450.00"),
    ("Cast(-11, 'decimal[10,6]') : ''", "-11.000000", "-0011.000000"),
    ("Cast(7782, 'decimal[4,0]') : ''", "7782", " 7782."),
    ("-1120260e0 : ''", "-1120260.0", "-1.12026e+06"),
    ("0.0001e0 : ' ' : 0.00001e0 : ' ' : 100000e0", "0.0001 0.00001 100000.0", "0.0001 1e-05 100000"),
    ("'10' < '9'", "true", "1"),
    ("'10' < 9", "false", "0"),
    ("If 1 = 1 Then 1 Else 'x'", "!one value has type", "1"),
    ("If 'text' Then 1 Else 0", "!not a valid bool", "1"),
    ("RowNumber()", "!needs rows", "!needs rows"),
];

#[test]
fn each_set_of_rules_gives_its_values() {
    let mut wrong = Vec::new();
    for &(text, ours, theirs) in CASES {
        for (rules, expected) in [(Rules::Tutti, ours), (Rules::DataStage, theirs)] {
            match (crate::eval(text, rules), expected.strip_prefix('!')) {
                (Ok(found), None) if found == expected => {}
                (Err(error), Some(part)) if error.message.contains(part) => {}
                (found, _) => wrong.push(format!("{text} under {rules:?} gives {found:?}, not {expected:?}")),
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn nesting_is_limited_but_flat_chains_are_not() {
    // This keeps the expressions from being folded as they are read.
    let leaf = "PartitionCount()";
    for (open, close) in
        [("(", ")"), ("-", ""), ("1 + ", ""), ("Left(", ", 1)"), ("If 1 Then ", " Else 0"), ("Coalesce(", ", 1)")]
    {
        let nested = |depth: usize| format!("{}{leaf}{}", open.repeat(depth), close.repeat(depth));
        crate::eval(&nested(198), Rules::Tutti).unwrap();
        assert!(
            crate::eval(&nested(50_000), Rules::Tutti).unwrap_err().message.contains("at most 200 levels"),
            "{open}"
        );
    }
    let arms: String = (0..5000).rev().map(|n| format!("If {leaf} = {n} Then {n} Else ")).collect();
    assert_eq!(crate::eval(&(arms + "-1"), Rules::Tutti).unwrap(), "1");
    assert_eq!(crate::eval(&[leaf; 5000].join(" : "), Rules::Tutti).unwrap(), "1".repeat(5000));
}

#[test]
fn a_stand_in_for_null_sees_the_arguments_of_its_function() {
    let mut runtime = crate::runtime(Rules::Tutti);
    let body = "Coalesce(MakeNull(a, 1), MakeNull(c - b, 20), Div(c, b - 10))";
    runtime.environment.functions = vec![UserFunction::parse(&"F(a, b, c)".into(), body.into()).unwrap()];
    for ([a, b, c], expected) in [([2, 10, 30], "2"), ([1, 10, 35], "25"), ([1, 12, 32], "16")] {
        let call = format!("F({a} * PartitionCount(), {b} * PartitionCount(), {c} * PartitionCount())");
        assert_eq!(evaluate_to_text(&call.as_str().into(), None, &runtime).unwrap(), expected);
    }
}

#[test]
fn functions_that_multiply_are_refused() {
    let define = |n: usize| {
        let body = if n == 0 { "x + 1".into() } else { format!("F{0}(x) + F{0}(x)", n - 1) };
        UserFunction::parse(&format!("F{n}(x)").as_str().into(), body.as_str().into()).unwrap()
    };
    let mut runtime = crate::runtime(Rules::Tutti);
    runtime.environment.functions = (0..60).map(define).collect();
    assert_eq!(evaluate_to_text(&"F3(1)".into(), None, &runtime).unwrap(), "16");
    assert!(evaluate_to_text(&"F59(1)".into(), None, &runtime).unwrap_err().message.contains("at most 100000 parts"));
}
