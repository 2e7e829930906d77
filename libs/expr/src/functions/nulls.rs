//! Null handling, and the tests for values that could not be converted.

use tutti_record::{Result, Type};

use crate::adapter::{Form, Function, Nullable, lanewise, scalar};
use crate::check::{Checker, Purpose, sharing};
use crate::data::{Data, Lane, range_of, simd};
use crate::expr::{Expr, Op, Slot};
use crate::syntax::{Relation, Syntax};

pub const FUNCTIONS: &[Function] = &[
    Function::special("IsNull(value)", |checker, parts, _| {
        checker.check(&parts[0]).map(|value| is_null(checker, value))
    })
    .help("Whether the value is null. The empty string is not.")
    .examples(&[("IsNull(SetNull())", "true"), ("IsNull('')", "false")]),
    Function::special("IsNotNull(value)", |checker, parts, _| {
        let value = checker.check(&parts[0])?;
        checker.compare(Relation::Equal, is_null(checker, value), Expr::truth(false))
    })
    .help("Whether the value is not null.")
    .examples(&[("IsNotNull(0)", "true")]),
    Function::special("SetNull()", |_, _, _| Ok(Expr::untyped()))
        .help("A null of whatever type is needed.")
        .examples(&[("1 + SetNull()", "\\N")]),
    Function::special("NullToValue(value, otherwise, ...)", null_to_value)
        .aliases(&["HandleNull", "Coalesce"])
        .help("The first argument that is not null. Those after it are not evaluated.")
        .examples(&[("NullToValue(SetNull(), 42)", "42"), ("Coalesce(SetNull(), SetNull(), 'c')", "c")]),
    Function::special("NullToZero(value)", |checker, parts, _| {
        let value = checker.check(&parts[0])?;
        let is_text = Lane::of(&value.ty) == Lane::Bytes && !value.is_untyped();
        first_of(checker, value, if is_text { Expr::text("0") } else { Expr::integer(0) })
    })
    .help("Zero in place of a null.")
    .examples(&[("NullToZero(SetNull())", "0")]),
    Function::special("NullToEmpty(value)", |checker, parts, _| {
        let value = checker.check(&parts[0])?;
        checker.bind("NullToEmpty", null_to_empty(), vec![value], &[], None)
    })
    .help("The value as text, or the empty string in place of a null.")
    .examples(&[("NullToEmpty(SetNull()) || '.'", ".")]),
    Function::special("MakeNull(value, marker)", make_null)
        .aliases(&["NullIf"])
        .help("Null if the value equals `marker`, and otherwise the value.")
        .examples(&[("MakeNull('n/a', 'n/a')", "\\N"), ("MakeNull(3, '0')", "3")]),
    Function::new("IsInt16InbandNull(number)", || vec![lanewise(|number: i64| number == i64::from(i16::MIN))])
        .help("Whether the number is the least `int16`, which stands for null where there is no null flag.")
        .examples(&[("IsInt16InbandNull(-32768)", "true")]),
    Function::new("IsInt32InbandNull(number)", || vec![lanewise(|number: i64| number == i64::from(i32::MIN))])
        .help("Whether the number is the least `int32`.")
        .examples(&[("IsInt32InbandNull(-2147483648)", "true")]),
    Function::new("IsInt64InbandNull(number)", || vec![lanewise(|number: i64| number == i64::MIN)])
        .help("Whether the number is the least `int64`.")
        .examples(&[("IsInt64InbandNull(0)", "false")]),
    Function::new("IsDfloatInbandNull(number)", || vec![lanewise(f64::is_nan)])
        .aliases(&["IsSfloatInbandNull"])
        .help("Whether the float is not a number.")
        .examples(&[("IsDfloatInbandNull(1e0)", "false")]),
    Function::new("IsStringInbandNull(text)", || {
        vec![scalar(|text: &str| !text.is_empty() && text.bytes().all(|byte| byte == 0))]
    })
    .help("Whether the text is one or more zero bytes.")
    .examples(&[("IsStringInbandNull('')", "false")]),
    Function::special("IsValidDate(value)", |checker, parts, _| is_valid(checker, &parts[0], Type::Date))
        .help(
            "Whether the value is, or converts to, a valid date. A conversion that fails in it does not fail the row.",
        )
        .examples(&[("IsValidDate('2023-02-29')", "false"), ("IsValidDate('2024-02-29')", "true")]),
    Function::special("IsValidTime(value)", |checker, parts, _| {
        is_valid(checker, &parts[0], Type::Time { microseconds: true })
    })
    .help("The same for a time.")
    .examples(&[("IsValidTime('24:00:00')", "false")]),
    Function::special("IsValidTimestamp(value)", |checker, parts, _| {
        is_valid(checker, &parts[0], Type::Timestamp { microseconds: true })
    })
    .help("The same for a timestamp.")
    .examples(&[("IsValidTimestamp('2024-02-29 13:45:00')", "true")]),
    Function::special("IsValidDecimal(value, [allow_zeros])", |checker, parts, _| {
        parts.get(1).map(|flag| checker.check(flag)).transpose()?;
        is_valid(checker, &parts[0], Type::Decimal { precision: 38, scale: 10 })
    })
    .help("The same for a decimal. Zero is always valid, so `allow_zeros` changes nothing.")
    .examples(&[("IsValidDecimal('12.5')", "true"), ("IsValidDecimal('twelve')", "false")]),
];

fn is_null(checker: &Checker, value: Expr) -> Expr {
    if !value.nullable && matches!(value.op, Op::Slot(Slot::Input(_))) {
        return Expr::truth(false);
    }
    checker.folded(Expr { nullable: false, ..Expr::new(Op::IsNull, vec![value], Type::Bool) })
}

fn null_to_empty() -> Form {
    fn or_empty(text: Nullable<&str>) -> &str {
        text.0.unwrap_or_default()
    }
    scalar(or_empty).shortcut(|arguments, _| {
        let Some(nulls) = &arguments[0].nulls else { return Some(arguments[0].clone()) };
        Some(Data::Bytes(arguments[0].spans().ok()?.emptied(&simd::unpack(nulls.inner(), true))).into())
    })
}

fn first_of(checker: &Checker, value: Expr, otherwise: Expr) -> Result<Expr> {
    let nullable = value.nullable && otherwise.nullable;
    // A stand-in that the value's own type can hold leaves that type alone.
    let fitted = otherwise.value().and_then(|_| checker.convert(otherwise.clone(), &value.ty, Purpose::Operand).ok());
    let fits = |fitted: &Expr| fitted.value().is_some() && !value.is_untyped() && range_of(&otherwise.ty).is_none();
    let (mut otherwise, mut shared) = (fitted.filter(fits).unwrap_or(otherwise), Vec::new());
    // The stand-in stays inside the `If`, so that it cannot fail a row that does not need it.
    capture_locals(&mut otherwise, &mut shared);
    let last = shared.len();
    shared.push(value);
    sharing(shared, |shared| {
        let choice = checker.choice(vec![is_null(checker, shared[last].clone()), otherwise, shared[last].clone()])?;
        Ok(Expr { nullable, ..choice })
    })
}

/// Readies `expr` to be moved into the body of an `Apply` whose first arguments are `captured`.
fn capture_locals(expr: &mut Expr, captured: &mut Vec<Expr>) {
    if let Op::Local(_) = expr.op {
        captured.push(expr.clone());
        expr.op = Op::Local(captured.len() - 1);
    }
    let outside = expr.operands.len() - usize::from(matches!(expr.op, Op::Apply));
    expr.operands[..outside].iter_mut().for_each(|operand| capture_locals(operand, captured));
}

fn null_to_value(checker: &mut Checker, parts: &[Syntax], target: Option<&Type>) -> Result<Expr> {
    let (first, rest) = parts.split_at(parts.len().div_ceil(2));
    if rest.is_empty() {
        return checker.assigned(&first[0], target);
    }
    // Halving keeps a long list shallow.
    let (value, otherwise) = (null_to_value(checker, first, target)?, null_to_value(checker, rest, target)?);
    first_of(checker, value, otherwise)
}

fn make_null(checker: &mut Checker, parts: &[Syntax], _: Option<&Type>) -> Result<Expr> {
    sharing(vec![checker.check(&parts[0])?, checker.check(&parts[1])?], |both| {
        let is_marker = checker.compare(Relation::Equal, both[0].clone(), both[1].clone())?;
        checker.choice(vec![is_marker, Expr::untyped(), both[0].clone()])
    })
}

fn is_valid(checker: &mut Checker, part: &Syntax, ty: Type) -> Result<Expr> {
    let mut value = checker.operand(part)?;
    // An invalid decimal is stored as zero, so only its derivation can tell.
    if let (Op::Slot(Slot::Variable(index)), Type::Decimal { .. }) = (&value.op, &value.ty)
        && let Some(derivation) = checker.names.derivations.get(index)
    {
        value = derivation.clone();
    }
    if range_of(&value.ty).is_none() || range_of(&ty).is_none() {
        value = checker.unfolded_conversion(value, &ty, Purpose::Rounded(Default::default()))?;
    }
    Ok(Expr { fallible: false, ..Expr::new(Op::IsValid, vec![value], Type::Bool) })
}
