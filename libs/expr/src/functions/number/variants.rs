//! Variants, which carry a server job's untyped values through strings, and look-up tables written as text.

use std::collections::HashMap;
use std::io::Write;

use super::conversions::{float_of, number_in};
use super::writing::{write_places, write_up_to_places};
use crate::adapter::{Call, Decimal, Fault, Form, Function, Prepare, Prepared, scalar, writer};
use tutti_record::Type;

const NUMBER_MARK: char = '\x11';
const TEXT_MARK: char = '\x12';

pub const FUNCTIONS: &[Function] = &[
    Function::new("LookupInt16FromString(text, table)", || look_up(Type::Int16))
        .help(
            "The number that a table such as `('off' = 0; 'on' = 1)` gives the text, in any case. Before the table \
             may stand `{default_value = 9, default_string = 'other', case_sensitive}`; with no default, a miss fails.",
        )
        .examples(&[
            ("LookupInt16FromString('on', \"('off' = 0; 'on' = 1;)\")", "1"),
            ("LookupInt16FromString('ON', \"{default_value = -1, case_sensitive} ('on' = 1)\")", "-1"),
        ]),
    Function::new("LookupUint32FromString(text, table)", || look_up(Type::UInt32))
        .help("The same as a `uint32`.")
        .examples(&[("LookupUint32FromString('on', \"('on' = 70000)\")", "70000")]),
    Function::new("LookupStringFromInt16(number, table)", || {
        vec![writer(|out: &mut String, number: i64, table: Prepared<Table>| {
            let found = table.texts.get(&number).or(table.default_text.as_ref());
            found.map(|text| out.push_str(text)).ok_or_else(missing)
        })]
    })
    .aliases(&["LookupStringFromUint32"])
    .help("The first text that the table gives that number.")
    .examples(&[("LookupStringFromInt16(0, \"('off' = 0; 'on' = 1;)\")", "off")]),
    Function::new("StrToVar(text)", || {
        vec![writer(|out: &mut String, text: &str| {
            out.push(TEXT_MARK);
            out.push_str(text);
        })]
    })
    .help("Text as a variant. The functions below take plain text too.")
    .examples(&[("Seq(StrToVar('a'))", "18")]),
    Function::new("NumToVar(number)", || {
        vec![writer(|out: &mut Vec<u8>, number: f64| write!(out, "{NUMBER_MARK}{number}").map_err(Fault::row)).text()]
    })
    .help("A number as a variant.")
    .examples(&[("VarToNum(NumToVar(3.1415926))", "3.1415926")]),
    Function::new("IsVarNum(variant)", || vec![scalar(|variant: &str| number_of(variant).is_some())])
        .help("Whether the variant is a number, or text that is one.")
        .examples(&[("IsVarNum('2')", "true"), ("IsVarNum('A')", "false")]),
    Function::new("VarToNum(variant)", || vec![scalar(|variant: &str| float_of(content(variant).into()))])
        .help("The variant's number.")
        .examples(&[("VarToNum(StrToVar('2.5'))", "2.5")]),
    Function::new("VarToNumOrNull(variant)", || vec![scalar(|variant: &str| number_of(variant))])
        .help("The variant's number, or null.")
        .examples(&[("VarToNumOrNull('A')", "\\N")]),
    Function::new("VarToBool(variant)", || {
        vec![scalar(|variant: &str| !content(variant).is_empty() && number_of(variant) != Some(0.0))]
    })
    .help("Whether the variant is neither empty nor zero.")
    .examples(&[("VarToBool('Test')", "true"), ("VarToBool(NumToVar(0))", "false")]),
    Function::new("VarToStr(variant, places)", || to_text(write_up_to_places))
        .help("The variant's text; a number is written as by `NumToStr`.")
        .examples(&[("VarToStr(NumToVar(2.5), 3)", "2.5"), ("VarToStr(StrToVar('!@#$%'), 6)", "!@#$%")]),
    Function::new("VarToStrFixed(variant, places)", || to_text(write_places))
        .help("The variant's text; a number is written as by `NumToStrFixed`.")
        .examples(&[("VarToStrFixed(NumToVar(2.5), 3)", "2.500")]),
    Function::new("VarCmp(left, right, places)", || {
        vec![scalar(|left: &str, right: &str, _: i64| {
            let (left, right) = (content(left), content(right));
            let by_value =
                number_in(left.into()).zip(number_in(right.into())).and_then(|(left, right)| left.partial_cmp(&right));
            by_value.unwrap_or_else(|| left.cmp(right)) as i32
        })]
    })
    .help("-1, 0 or 1: compares by value if both are numbers, and otherwise as text. `places` changes nothing.")
    .examples(&[("VarCmp('11.123456890', '11.123456', 3)", "1"), ("VarCmp('9', '10', 3)", "-1")]),
];

fn content(variant: &str) -> &str {
    variant.strip_prefix([NUMBER_MARK, TEXT_MARK]).unwrap_or(variant)
}

fn number_of(variant: &str) -> Option<f64> {
    number_in(content(variant).into())
}

fn to_text(write: fn(&mut Vec<u8>, f64, i64) -> Result<(), Fault>) -> Vec<Form> {
    let convert = move |out: &mut Vec<u8>, variant: &str, places: i64| {
        if let Some(number) = variant.strip_prefix(NUMBER_MARK).and_then(|digits| number_in(digits.into())) {
            return write(out, number, places);
        }
        out.extend_from_slice(content(variant).as_bytes());
        Ok(())
    };
    vec![writer(convert).text()]
}

fn missing() -> Fault {
    Fault::invalid("the table has no such entry, and no default")
}

fn look_up(ty: Type) -> Vec<Form> {
    let find = |text: &str, table: Prepared<Table>| {
        let found = table.numbers.get(text).or_else(|| table.numbers.get(&table.key(text)));
        found.copied().or(table.default_number).map(|number| Decimal::new(number.into(), 0)).ok_or_else(missing)
    };
    vec![scalar(find).returns(move |_| Ok(ty.clone()))]
}

#[derive(Default)]
struct Table {
    numbers: HashMap<String, i64>,
    texts: HashMap<i64, String>,
    default_number: Option<i64>,
    default_text: Option<String>,
    case_sensitive: bool,
}

/// Takes one quoted text or bare word, skipping the punctuation before it. `None` at the end or an unclosed quote.
fn token<'a>(rest: &mut &'a str) -> Option<(&'a str, bool)> {
    let is_punctuation = |c: char| c.is_whitespace() || "(){}[]=;,".contains(c);
    *rest = rest.trim_start_matches(is_punctuation);
    let quote = rest.chars().next().filter(|first| ['\'', '"'].contains(first));
    let (token, after) = match quote {
        Some(quote) => rest[1..].split_once(quote)?,
        None if rest.is_empty() => return None,
        None => rest.split_at(rest.find(is_punctuation).unwrap_or(rest.len())),
    };
    *rest = after;
    Some((token, quote.is_some()))
}

impl Table {
    fn key(&self, text: &str) -> String {
        if self.case_sensitive { text.to_owned() } else { text.to_lowercase() }
    }

    fn parse(mut rest: &str) -> Option<Self> {
        let mut table = Self::default();
        while let Some(first) = token(&mut rest) {
            match first {
                ("case_sensitive", false) if table.numbers.is_empty() => table.case_sensitive = true,
                ("default_value", false) => table.default_number = Some(token(&mut rest)?.0.parse().ok()?),
                ("default_string", false) => table.default_text = Some(token(&mut rest)?.0.to_owned()),
                (text, true) => {
                    let number = token(&mut rest)?.0.parse().ok()?;
                    table.numbers.entry(table.key(text)).or_insert(number);
                    table.texts.entry(number).or_insert_with(|| text.to_owned());
                }
                _ => return None,
            }
        }
        rest.is_empty().then_some(table)
    }
}

impl Prepare for Table {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        Self::parse(text).ok_or_else(|| Fault::row("write the table like ('off' = 0; 'on' = 1)"))
    }
}
