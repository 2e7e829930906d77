//! The function library on arbitrary arguments, and its quick paths against plain models.

use arrow_buffer::BooleanBuffer;
use fastrand::Rng;
use tutti_expr::adapter::{Decimal, Rounding, Window};
use tutti_expr::data::{Spans, simd};
use tutti_expr::transform::{Output, Spec};
use tutti_expr::{Environment, Parameter, Run, Runtime, evaluate_to_text, functions};
use tutti_record::{Rules, Type};

use crate::eval;
use crate::transforms::{derivations, run, schema, table};

/// Each line is an expression and what it prints, or `!` and a part of its error.
fn check_lines(lines: &str, rules: Rules) {
    let mut wrong = Vec::new();
    for (text, expected) in lines.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('\t'))
    {
        let found = eval(text, rules).map_err(|error| error.message.clone());
        let holds = match expected.strip_prefix('!') {
            Some(reason) => found.as_ref().is_err_and(|message| message.contains(reason)),
            None => {
                found.as_deref()
                    == Ok(expected.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(expected))
            }
        };
        if !holds {
            wrong.push(format!("{text} gives {found:?}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn functions_give_the_values_that_datastage_documents() {
    check_lines(include_str!("functions_datastage.tsv"), Rules::DataStage);
}

#[test]
fn by_default_functions_bend_nothing() {
    check_lines(include_str!("functions_default.tsv"), Rules::Tutti);
}

#[test]
fn settings_choose_the_month_end_and_the_century() {
    let setting = |name: &str, value: &str| Parameter { name: name.into(), ty: Type::STRING, value: value.into() };
    let parameters = vec![setting("$APT_DATE_ADD_ROLLOVER", "True"), setting("APT_DATE_CENTURY_BREAK_YEAR", "1930")];
    let runtime = Runtime::new(Environment { parameters, ..Environment::default() }, Run::default());
    for (text, expected) in [
        ("DateOffsetByComponents('2011-01-31', 0, 1, 0)", "2011-03-03"),
        ("DateOffsetByComponents('2011-03-31', 0, -1, 0)", "2011-03-03"),
        ("StringToDate('29001', '%yy%ddd')", "2029-01-01"),
        ("StringToDate('30001', '%yy%ddd')", "1930-01-01"),
        ("GetEnvironment('APT_DATE_ADD_ROLLOVER')", "True"),
    ] {
        assert_eq!(evaluate_to_text(&text.into(), None, &runtime).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_key_never_reaches_a_message() {
    let error = eval("DecryptString('AAAA', Str('z', 32))", Rules::Tutti).unwrap_err();
    assert_eq!(error.message, "DecryptString: the text was not encrypted with this key");
}

const INTEGERS: &str = "0 1 2 3 -1 -2 5 12 31 38 39 64 255 9999 55296 70000 2147483647 -2147483648 4294967296 \
                        9223372036854775807 -9223372036854775807 -9223372036854775808";
const FLOATS: &str =
    "0e0 -0e0 0.5e0 -1.005e0 1e-320 86399.9999999e0 1e12 9.3e18 -9.3e18 1e38 1.7e308 Pwr(9,999) Ln(-1)";
const DECIMALS: &str = "0.0 -0.05 12.5 20240229 235959.00 -201208.18 99999999999999999999999999999999999999 \
                        -0.99999999999999999999999999999999999999 9223372036854775807.5";
/// Whole formats, codes and options, then the parts that such things are made of.
const TEXTS: &str = "%yyyy%mm%dd|%hh%nn%ss%SSS|%2000yy%ddd|%(mmmm,-12)%d %yyyy|%H:%n:%(s.2,c)%aa|D2/|DWAL|D-YMD[4,A3,Z]|\
                     D*1/|DYJ|MTHS|MD2,$<|MR25Z(#9)|MX0C|MY|MCT|G1.2|L2,3|10R2|5T|L##-%3|2A0N|~3N...|(a*)(é)?|$1|ceil|Mon|\
                     int8|decimal[38,38]|date|UTC|+25:59|Asia/Tokyo|UTF-16LE|Shift_JIS|I|R|YYYY|1,64|2024-02-29|9999-12-32|\
                     23:59:59.999999|31 DEC 99|12PM|||| | |é|日本|a|A|0|1|9|00|99999|-|+|.|,|e|%|%(|)|[|]|~|\"|\\|$|#|=|;|X|N|\
                     yy|mmm|ss|D|M|MD|L|G|SGk=|%FF|\u{FD}|\t";

fn pick<'a>(rng: &mut Rng, list: &'a str, separator: char) -> &'a str {
    rng.choice(list.split(separator).collect::<Vec<_>>()).unwrap_or_default()
}

fn arbitrary(rng: &mut Rng, ty: &Type) -> String {
    let mut any = |list| pick(rng, list, ',');
    match ty {
        Type::Date => format!("Cast('{}', 'date')", any("0001-01-01,1969-12-31,2024-02-29,9999-12-31,never")),
        Type::Time { .. } => format!("'{}'", any("00:00:00,12:00:00,23:59:59.999999")),
        Type::Timestamp { .. } => format!("'{}'", any("0001-01-01 00:00:00,1969-12-31 23:59:59.5,9999-12-31 23:59:59")),
        Type::Raw(_) => format!("StringToRaw({}, '{}')", any("'','a','é','ÿÿ'"), any("UTF-8,latin1,UTF-16BE")),
        Type::Float64 => pick(rng, FLOATS, ' ').into(),
        Type::Decimal { .. } => pick(rng, DECIMALS, ' ').into(),
        Type::String(_) if rng.u8(..6) == 0 => format!("'{}'", pick(rng, INTEGERS, ' ')),
        Type::String(_) => {
            let pieces = if rng.bool() { 1 } else { rng.usize(2..5) };
            format!("'{}'", (0..pieces).map(|_| pick(rng, TEXTS, '|')).collect::<String>())
        }
        _ => pick(rng, INTEGERS, ' ').into(),
    }
}

#[test]
fn no_function_panics_on_arguments_of_its_signature() {
    let mut rng = Rng::with_seed(12);
    let (mut tried, mut gave_values) = (0, 0);
    for function in functions::all() {
        for form in function.forms() {
            let texts = form.arguments().filter(|(ty, _)| *ty == Type::STRING).count();
            // Few texts are valid formats or options, so functions that take several get more tries.
            for _ in 0..if texts > 1 { 150 } else { 30 } {
                let (required, all) =
                    (form.arguments().filter(|(_, optional)| !optional).count(), form.arguments().count());
                let count = rng.usize(required..=all);
                let arguments: Vec<_> = form.arguments().take(count).map(|(ty, _)| arbitrary(&mut rng, &ty)).collect();
                let text = format!("{}({})", function.name(), arguments.join(", "));
                let rules = if rng.bool() { Rules::Tutti } else { Rules::DataStage };
                let outcome = std::panic::catch_unwind(|| eval(&text, rules).map_err(|error| error.message.clone()));
                let outcome = outcome.unwrap_or_else(|_| panic!("{text} panics under {rules:?}"));
                assert!(!outcome.as_ref().is_err_and(|message| message.contains("internal error")), "{text}");
                (tried, gave_values) = (tried + 1, gave_values + usize::from(outcome.is_ok()));
            }
        }
    }
    assert!(2 * gave_values > tried, "only {gave_values} of {tried} gave values");
}

fn random_text(rng: &mut Rng, alphabet: &[char], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

/// `text` as the first of several rows in one buffer.
fn followed(text: &str, by: &str) -> Spans {
    Spans::new([text, by].concat().into_bytes().into(), vec![0], vec![text.len() as i32])
}

#[test]
fn windows_find_and_copy_as_plain_slices_do() {
    let mut rng = Rng::with_seed(13);
    for _ in 0..20_000 {
        let [text, after, needle] = [70, 130, 4].map(|most| random_text(&mut rng, &['a', 'a', 'b', 'é'], most));
        let (spans, from) = (followed(&text, &after), rng.usize(..text.len() + 2));
        let window = Window::of(&spans.view(), 0);
        let expected = (from..=text.len()).find(|&at| text.as_bytes()[at..].starts_with(needle.as_bytes()));
        assert_eq!(window.find(&needle, from), expected, "{needle} in {text} from {from}");
        let (mut out, start) = (b"x".to_vec(), from.min(text.len()));
        window.copy(&mut out, start, text.len());
        assert_eq!(out[1..], text.as_bytes()[start..]);
    }
}

#[test]
fn short_decimals_agree_with_the_general_reader() {
    let (mut rng, mut read) = (Rng::with_seed(14), 0);
    let digits: Vec<char> = "0123456789".repeat(6).chars().chain("....-e/:é".chars()).collect();
    for _ in 0..50_000 {
        let most = rng.usize(..19);
        let text = ["", "-"][rng.usize(..2)].to_owned() + &random_text(&mut rng, &digits, most);
        let spans = followed(&text, "1.5-99999999999999");
        if let Some(number) = Window::of(&spans.view(), 0).short_decimal() {
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u8);
            assert_eq!(Ok(number), Decimal::parse(&text, scale, Rounding::RoundInf), "{text}");
            read += 1;
        }
    }
    assert!(read > 20_000, "only {read} were read");
}

#[test]
fn vectorised_loops_agree_with_plain_ones() {
    let mut rng = Rng::with_seed(15);
    for length in (0..200).chain([1023, 1024, 3000]) {
        let flags: Vec<i64> = (0..length).map(|_| rng.i64(0..2)).collect();
        assert_eq!(
            simd::collect(flags.iter().map(|flag| flag + 1)),
            flags.iter().map(|flag| flag + 1).collect::<Vec<_>>()
        );
        assert_eq!(simd::collect_if(flags.iter().map(|&flag| (flag, flag == 1))).is_some(), !flags.contains(&0));
        let (bits, skip) = (simd::pack(&flags), rng.usize(..=length));
        assert_eq!(bits, flags.iter().map(|&flag| flag == 1).collect::<BooleanBuffer>());
        assert_eq!(simd::unpack(&bits.slice(skip, length - skip), true), flags[skip..]);
        let bytes: Vec<u8> = (0..length).map(|at| if at == skip { 0x80 } else { 0x7F }).collect();
        assert_eq!(simd::is_ascii(&bytes), skip == length);
    }
    for _ in 0..100_000 {
        let divisor = (rng.i64(0..1 << 47) >> rng.u8(..48)).max(1);
        let multiple = (rng.i64(-1 << 47..1 << 47) >> rng.u8(..8)) / divisor * divisor;
        let dividend = multiple + rng.i64(-1..=1);
        assert_eq!(simd::floor_div(dividend, divisor), dividend.div_euclid(divisor), "{dividend} / {divisor}");
    }
}

/// A batch in which every value is tame takes the shortcuts; a constant takes the scalar function.
#[test]
fn shortcuts_agree_with_the_scalar_functions() {
    const CASES: &str = "Round(M, 1)|Round(M, 0, 'ceil')|Round(M, 1, 'floor')|Round(M, 2, 'trunc_zero')|Round(X, 2)|Floor(M)|\
        Ceil(M)|Floor(X)|Ceil(X)|AsInteger(X)|Int32FromDecimal(M)|Fix(M, 1)|AsDouble(M)|MantissaFromDecimal(M)|Max(M, I)|\
        Mod(M, 0.7)|Mod(I, -7)|Div(I, 3)|Abs(M)|StringToDecimal('' : M)|AsDouble('' : M)|AsInteger('' : I)|\
        StringToBase64(S)|MD5(S)|Len(S)|Seq(S)|Index(S, 'ab')|Index(S, 'aaaa', 3)|Count(S, 'aaaa')|Change(S, 'ab', '-')|\
        Field(S, 'b', 2, 2)|IsValid('date', '2023-2-' : Mod(Abs(I), 40))";
    let mut rng = Rng::with_seed(16);
    let columns = [("M", "decimal[9,3]"), ("X", "float64"), ("I", "int32"), ("S", "string")];
    let mut row = |_| {
        let [m, x, i] = [3, 4, 0].map(|scale| Decimal::new(rng.i128(-3000..3000) * [1, 25][rng.usize(..2)], scale));
        [m.to_string(), x.to_string(), i.to_string(), random_text(&mut rng, &['a', 'a', 'a', 'b'], 70)]
            .map(Some)
            .to_vec()
    };
    let (input, rows) = (schema(&columns).unwrap(), (0..160).map(&mut row).collect::<Vec<_>>());
    for text in CASES.split('|') {
        let outputs = vec![Output { columns: derivations(&[("x", text)]), ..Output::default() }];
        let spec = Spec { input: input.clone(), outputs, ..Spec::default() };
        let [found, _] = run(&spec, Rules::Tutti, &table(&input, &rows).unwrap(), 16).unwrap();
        assert_eq!(found.len(), rows.len(), "{text}");
        for (found, row) in found.iter().zip(&rows) {
            let constant = |word: &str| {
                let (name, rest) = word.split_at(word.len().min(1));
                let at = columns.iter().position(|column| column.0 == name).filter(|_| rest.len() == 1);
                at.map_or(word.into(), |at| format!("Cast('{}', '{}'){rest}", row[at].as_ref().unwrap(), columns[at].1))
            };
            let text: String = text.split_inclusive(['(', ')', ',', ' ']).map(constant).collect();
            assert_eq!(found[0].as_ref(), Some(&eval(&text, Rules::Tutti).unwrap()), "{text}");
        }
    }
}

#[test]
fn overlapping_occurrences_are_all_counted() {
    let mut rng = Rng::with_seed(17);
    for _ in 0..2000 {
        let [text, part] = [60, 7].map(|most| random_text(&mut rng, &['a', 'a', 'a', 'b'], most) + "a");
        let expected = (0..text.len()).filter(|&at| text[at..].starts_with(&part)).count();
        assert_eq!(eval(&format!("Count('{text}', '{part}')"), Rules::Tutti).unwrap(), expected.to_string());
    }
    assert_eq!(eval("Count(Str('a', 400000), Str('a', 200000))", Rules::Tutti).unwrap(), "200001");
}
