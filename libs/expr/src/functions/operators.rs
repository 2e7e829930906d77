//! Functions that stand for operators, and the explicit rounding that narrowing a number asks for.

use tutti_record::{Error, MAX_DECIMAL_DIGITS, Result, Type};

use crate::adapter::{Call, Chars, Decimal, Function, Rounding, scalar};
use crate::check::{Checker, Purpose};
use crate::data::{Value, scale_of};
use crate::expr::Expr;
use crate::syntax::{Relation, Syntax};

pub const FUNCTIONS: &[Function] = &[
    Function::special("Not(condition)", |checker, parts, _| {
        let condition = checker.operand_as(&parts[0], &Type::Bool)?;
        checker.compare(Relation::Equal, condition, Expr::truth(false))
    })
    .help("True if the condition is false. Null stays null.")
    .examples(&[("Not(1 > 2)", "true")])
    .datastage_examples(&[("Not(5 - 5)", "1")]),
    Function::new("Substring(text, start, count)", || vec![scalar(substring)])
        .aliases(&["Substrings1"])
        .help("At most `count` characters from position `start`, counted from 1; also written `text[start, count]`.")
        .examples(&[("Substring('chocolate', 3, 4)", "ocol"), ("'chocolate'[0, 2]", "ch")]),
    Function::special("Round(number, [places], [rounding])", round)
        .help(
            "A decimal with `places` digits after the point, by default none. `rounding` is `round_inf` (to the \
             nearest, ties away from zero; the default), `trunc_zero`, `ceil` or `floor`. Both are constants.",
        )
        .examples(&[("Round(2.345, 2)", "2.35"), ("Round(-2.5)", "-3"), ("Round(2.349, 2, 'trunc_zero')", "2.34")]),
    Function::new("ScaledDecimal(integer, places)", || {
        let scaled = |integer: i64, _: i64, call: Call| Decimal::new(integer.into(), scale_of(call.result));
        vec![scalar(scaled).infallible().returns(|site| {
            let scale = places(site.integer(1).map(i128::from))?;
            Ok(Type::Decimal { precision: scale.max(19), scale })
        })]
    })
    .help("The integer's digits, with the last `places` of them after the point: an amount from cents, say.")
    .examples(&[("ScaledDecimal(-1999, 2)", "-19.99")]),
    Function::special("Cast(value, type)", |checker, parts, _| {
        let ty: Type = constant_text(checker, &parts[1])?.parse().map_err(|error| checker.at(&parts[1], error))?;
        checker.assigned(&parts[0], Some(&ty))
    })
    .help("The value converted as if it were assigned to a column of that type.")
    .examples(&[("Cast('12', 'int32') + 1", "13"), ("Cast(2.5, 'decimal[5,2]')", "2.50")]),
];

#[inline]
fn substring(text: Chars<'_>, start: i64, count: i64) -> &str {
    text.slice(start.saturating_sub(1), count)
}

fn constant_text(checker: &mut Checker, part: &Syntax) -> Result<String> {
    let text = checker.check(part)?.value().and_then(Value::text).map(str::to_owned);
    text.ok_or_else(|| checker.at(part, Error::invalid("this must be constant text")))
}

fn places(constant: Option<i128>) -> Result<u8> {
    let places = constant.and_then(|places| u8::try_from(places).ok()).filter(|places| *places <= MAX_DECIMAL_DIGITS);
    places.ok_or_else(|| Error::invalid("the places must be a constant from 0 to 38"))
}

fn round(checker: &mut Checker, parts: &[Syntax], _: Option<&Type>) -> Result<Expr> {
    let number = checker.operand(&parts[0])?;
    let mut scale = 0;
    if let Some(part) = parts.get(1) {
        let constant = checker.operand_as(part, &Type::Int64)?.value().and_then(Value::unscaled);
        scale = places(constant).map_err(|error| checker.at(part, error))?;
    }
    let mut rounding = Rounding::default();
    if let Some(part) = parts.get(2) {
        let name = constant_text(checker, part)?;
        let unknown = || checker.at(part, Error::unknown("rounding", &name, Rounding::NAMES.map(|(name, _)| name)));
        rounding = Rounding::named(&name).ok_or_else(unknown)?;
    }
    let carry = u8::from(scale < scale_of(&number.ty));
    let whole = number.ty.exact_digits().map_or(MAX_DECIMAL_DIGITS, |(precision, scale)| precision - scale + carry);
    let ty = Type::Decimal { precision: (whole + scale).clamp(1, MAX_DECIMAL_DIGITS), scale };
    checker.convert(number, &ty, Purpose::Rounded(rounding))
}
