//! The one spelling in which a value is compared. A missing value is spelt as nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_formats::delimited::Spelling;
use tutti_record::Type;

use crate::folding::{fold, unpadded};

/// How two values of a column can be [alike](matching.md#comparisons).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "comparison")]
pub enum Kind {
    Exact,
    Name,
    Text,
    Code,
    Date,
    Number,
}

impl Kind {
    pub fn usual_for(ty: &Type) -> Self {
        match ty {
            Type::String(_) => Self::Text,
            Type::Date => Self::Date,
            _ if ty.is_integer() => Self::Code,
            Type::Float32 | Type::Float64 | Type::Decimal { .. } => Self::Number,
            _ => Self::Exact,
        }
    }

    pub fn spell(self, value: &str) -> String {
        let folded = fold(unpadded(value));
        match self {
            Self::Exact => joined(folded.split_whitespace(), " "),
            Self::Name | Self::Text => joined(words(&folded.replace(['\'', '’'], "")), " "),
            Self::Code if folded.parse::<i128>().is_ok_and(i128::is_negative) => folded,
            Self::Code => joined(words(&folded), ""),
            Self::Date => date(&folded),
            Self::Number => number(folded),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = |character: char| {
        character.is_whitespace()
            || character.is_ascii_punctuation()
            || matches!(character, '\u{2010}'..='\u{2027}' | '、' | '。' | '・' | '·')
    };
    text.split(parts).filter(|word| !word.is_empty())
}

fn joined<'a>(words: impl Iterator<Item = &'a str>, between: &str) -> String {
    words.collect::<Vec<_>>().join(between)
}

/// Plain digits are all kept, though a float would lose some.
fn number(text: String) -> String {
    match text.parse::<f64>() {
        Ok(number) if number.is_nan() => String::new(),
        Ok(number) if number == 0.0 || text.contains(char::is_alphabetic) => (number + 0.0).to_string(),
        Ok(number) => {
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            let (whole, fraction) = (whole.trim_start_matches(['+', '-', '0']), fraction.trim_end_matches('0'));
            let (sign, point) = (if number < 0.0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
            format!("{sign}{whole:0>1}{point}{fraction}")
        }
        Err(_) => text,
    }
}

/// The digits, year first. Which of `4/9/1956` is the month is not known, and the comparison allows for that.
fn date(text: &str) -> String {
    let (has_name, mut plain) = (text.contains(char::is_alphabetic), Vec::new());
    if has_name && Spelling::default().respell(text.as_bytes(), &Type::Date, &mut plain).is_ok() {
        return plain
            .iter()
            .take_while(|&&byte| byte != b' ')
            .filter(|&&byte| byte != b'-')
            .map(|&byte| char::from(byte))
            .collect();
    }
    let day = text.split_once('t').map(|(day, _)| day).filter(|day| day.ends_with(|last: char| last.is_ascii_digit()));
    match words(day.filter(|day| day.len() >= 8).unwrap_or(text)).collect::<Vec<_>>()[..] {
        [year, month, day, ..] if year.len() == 4 => format!("{year}{month:0>2}{day:0>2}"),
        [day, month, year, ..] if year.len() == 4 => format!("{year}{month:0>2}{day:0>2}"),
        [day, month, year] => format!("{day:0>2}{month:0>2}{year:0>2}"),
        ref parts => parts.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::*;

    #[test]
    fn values_have_one_spelling() {
        for (kind, value, spelt) in [
            (Name, "  Zoë  O'Brien-Strauß ", "zoe obrien strauss"),
            (Name, "ŁUKASZ İnce", "lukasz ince"),
            (Name, "ΟΔΥΣΣΕΎΣ", "οδυσσευσ"),
            (Name, "김민준", "김민준"),
            (Name, "ｶﾞｸ", "ガク"),
            (Exact, "\u{FEFF}A\u{200B}b\0\0", "ab"),
            (Text, " - ", ""),
            (Exact, " A  + ", "a +"),
            (Code, "sw1a 1AA", "sw1a1aa"),
            (Code, "-12", "-12"),
            (Date, "1956-04-09T10:00:00", "19560409"),
            (Date, "9.4.1956", "19560409"),
            (Date, "19560409", "19560409"),
            (Date, "April 9th, 1956", "19560409"),
            (Date, "09-APR-1956", "19560409"),
            (Date, "9/4/56", "090456"),
            (Number, "1.50", "1.5"),
            (Number, "-00.50", "-0.5"),
            (Number, "-5e-1", "-0.5"),
            (Number, "-0.0", "0"),
            (Number, "+12345678901234567891.0", "12345678901234567891"),
            (Number, "NaN", ""),
        ] {
            assert_eq!(kind.spell(value), spelt, "{value}");
        }
    }
}
