//! The types of operators' results.

use tutti_record::decimal::{Decimal, QUOTIENT_SCALE, Rounding};
use tutti_record::{Error, Length, MAX_DECIMAL_DIGITS, Result, Type};

use super::convert::{digits_of, is_number, is_text, is_widening, unwidened};
use super::names::exact_literal;
use super::{Checker, Purpose, common_type};
use crate::data::{Lane, Value, range_of, scale_of};
use crate::eval::{Arithmetic, Comparison};
use crate::expr::{Expr, Op};
use crate::functions;
use crate::syntax::{Operator, Relation, Syntax};

/// The greatest unscaled magnitude of an exact number.
fn bound(expr: &Expr) -> i128 {
    let (least, most) = range_of(&expr.ty).unwrap_or_default();
    expr.value().and_then(Value::unscaled).map_or(most.max(-least), i128::abs)
}

/// A constant at a greater scale, so that the column beside it needs no multiplying.
fn at_scale(expr: Expr, scale: u8) -> Expr {
    let value = expr.value().and_then(Value::unscaled).map(|unscaled| Decimal::new(unscaled, scale_of(&expr.ty)));
    match value.filter(|value| value.scale < scale).and_then(|value| value.rescale(scale, Rounding::RoundInf)) {
        Some(value) => {
            let ty = Type::Decimal { precision: value.digits(), scale };
            Expr::constant(Value::exact(value.unscaled, &ty), ty)
        }
        None => expr,
    }
}

fn least_decimal(operator: Operator, left: &Expr, right: &Expr) -> Result<Type> {
    let [(left_whole, left_scale), (right_whole, right_scale)] = [left, right].map(digits_of);
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
        Operator::Multiply => (left_whole + right_whole, left_scale + right_scale),
        Operator::Divide => (left_whole + right_scale, QUOTIENT_SCALE.max(left_scale).max(right_scale)),
    };
    if scale > MAX_DECIMAL_DIGITS {
        return Err(Error::invalid(format!("the exact result would have {scale} digits after the point"))
            .help("a decimal holds 38 digits; round an operand first, with `Round(x, places)`"));
    }
    Ok(Type::Decimal { precision: (whole + scale).clamp(1, MAX_DECIMAL_DIGITS), scale })
}

impl Checker<'_> {
    pub(super) fn negation(&mut self, operand: &Syntax) -> Result<Expr> {
        let operand = self.operand(operand).and_then(|operand| self.numeric(operand))?;
        match (operand.value(), &operand.ty) {
            (Some(Value::Float(value)), ty) => Ok(Expr::constant(Value::Float(-value), ty.clone())),
            (_, ty @ Type::Decimal { .. }) => {
                let (ty, sizes) = (ty.clone(), ([0, scale_of(ty)], [0, bound(&operand)]));
                let arithmetic = Arithmetic::exact(Operator::Subtract, sizes, &ty, Rounding::RoundInf, false);
                Ok(self.folded(Expr::new(Op::Arithmetic(arithmetic), vec![Expr::integer(0), operand], ty)))
            }
            _ => self.calculate(Operator::Multiply, Expr::integer(-1), operand),
        }
    }

    pub(super) fn arithmetic(&mut self, operator: Operator, parts: &[Syntax]) -> Result<Expr> {
        let mut operands = Vec::new();
        for part in parts {
            let operand = self.operand(part)?;
            operands.push(self.numeric(operand).map_err(|error| self.at(part, error))?);
        }
        self.calculate(operator, operands.remove(0), operands.remove(0))
    }

    /// An operand of arithmetic.
    pub fn numeric(&self, expr: Expr) -> Result<Expr> {
        match (&expr.ty, expr.value()) {
            _ if expr.is_untyped() => self.convert(expr, &Type::Int8, Purpose::Operand),
            (ty, _) if is_number(ty) => Ok(expr),
            (Type::String(_), Some(Value::Text(text))) if !self.runtime.table().converts_freely => {
                self.number(text).map_err(|error| error.help("`+` adds numbers; `||` joins text"))
            }
            (Type::String(_), _) if self.runtime.table().converts_freely => {
                self.convert(expr, &Type::Float64, Purpose::Operand)
            }
            (ty, _) => Err(Error::invalid(format!("this has type {ty}, but a number is needed")).help(match ty {
                Type::String(_) => {
                    "declare its type where it is read, or convert it with `StringToDecimal`; `||` joins text"
                }
                _ => "dates and times have functions, such as `DateOffsetByDays` and `DaysSinceFromDate`",
            })),
        }
    }

    pub fn calculate(&self, operator: Operator, left: Expr, right: Expr) -> Result<Expr> {
        let table = self.runtime.table();
        if left.ty.is_float() || right.ty.is_float() {
            let operands = [left, right].into_iter().map(|side| self.convert(side, &Type::Float64, Purpose::Operand));
            let op = Op::Arithmetic(Arithmetic::Float { operator, strict: !table.bends_values });
            return Ok(self.folded(Expr::new(op, operands.collect::<Result<_>>()?, Type::Float64)));
        }
        let (declared, rounding) = self.exact_result(operator, &left, &right)?;
        // A result that the rules' intermediate type holds exactly is computed in fewer digits, and then widened.
        let (left, right) = (unwidened(left), unwidened(right));
        let can_narrow = matches!(declared, Type::Decimal { .. }) && operator != Operator::Divide;
        let ty = least_decimal(operator, &left, &right)
            .ok()
            .filter(|ty| can_narrow && is_widening(ty, &declared) && ty.exact_digits() < declared.exact_digits());
        let ty = ty.unwrap_or_else(|| declared.clone());
        let sizes = ([scale_of(&left.ty), scale_of(&right.ty)], [bound(&left), bound(&right)]);
        let arithmetic = Arithmetic::exact(operator, sizes, &ty, rounding, table.bends_values);
        let result = self.folded(Expr::new(Op::Arithmetic(arithmetic), vec![left, right], ty));
        self.convert(result, &declared, Purpose::Operand)
    }

    fn exact_result(&self, operator: Operator, left: &Expr, right: &Expr) -> Result<(Type, Rounding)> {
        let table = self.runtime.table();
        let any_decimal = [left, right].iter().any(|side| matches!(side.ty, Type::Decimal { .. }));
        if !any_decimal && (operator != Operator::Divide || table.integer_division) {
            let is_unsigned = |side: &Expr| match side.value().and_then(Value::unscaled) {
                Some(value) => value >= 0,
                None => range_of(&side.ty).is_some_and(|(least, _)| least == 0),
            };
            let stays_unsigned = operator != Operator::Subtract && is_unsigned(left) && is_unsigned(right);
            let is_wide = stays_unsigned && [&left.ty, &right.ty].contains(&&Type::UInt64);
            return Ok((if is_wide { Type::UInt64 } else { Type::Int64 }, Rounding::TruncZero));
        }
        if let Some(intermediate) = table.intermediate_decimal {
            return self.intermediate(intermediate);
        }
        Ok((least_decimal(operator, left, right)?, Rounding::RoundInf))
    }

    fn intermediate(&self, (precision, scale): (u8, u8)) -> Result<(Type, Rounding)> {
        let setting = |name: &str| self.runtime.setting(&format!("APT_DECIMAL_INTERM_{name}"));
        let digits = |name, default: u8| setting(name).map_or(default.to_string(), str::to_owned);
        let ty = format!("decimal[{},{}]", digits("PRECISION", precision), digits("SCALE", scale)).parse();
        let rounding = |name| setting(name).and_then(Rounding::named).filter(|mode| *mode != Rounding::RoundInf);
        let rounding = rounding("ROUND_MODE").or(rounding("ROUNDMODE")).unwrap_or_default();
        Ok((ty.map_err(|error: Error| error.context("APT_DECIMAL_INTERM_PRECISION and _SCALE"))?, rounding))
    }

    pub(super) fn comparison(&mut self, relation: Relation, parts: &[Syntax]) -> Result<Expr> {
        let (left, right) = (self.operand(&parts[0])?, self.operand(&parts[1])?);
        self.compare(relation, left, right)
    }

    pub fn compare(&self, relation: Relation, left: Expr, right: Expr) -> Result<Expr> {
        let padded = [&left, &right].iter().any(|side| matches!(side.ty, Type::String(Length::Fixed(_))));
        let (left, right) = (self.beside(left, &right)?, right);
        let right = self.beside(right, &left)?;
        let operands = if range_of(&left.ty).is_some() && range_of(&right.ty).is_some() {
            let (left, right) = (unwidened(left), unwidened(right));
            let scale = scale_of(&left.ty).max(scale_of(&right.ty));
            vec![at_scale(left, scale), at_scale(right, scale)]
        } else {
            let ty = common_type(&left.ty, &right.ty).filter(|ty| Lane::of(ty) != Lane::Nested).ok_or_else(|| {
                Error::invalid(format!("{} cannot be compared with {}", left.ty, right.ty)).help(
                    match [&left.ty, &right.ty] {
                        [Type::Date | Type::Timestamp { .. }, other] if other.is_integer() => {
                            "a constant date needs quotes, as in `due > '2024-12-31'`"
                        }
                        _ => "declare the column's type where it is read, or convert one side",
                    },
                )
            })?;
            vec![self.convert(left, &ty, Purpose::Operand)?, self.convert(right, &ty, Purpose::Operand)?]
        };
        let scales = [scale_of(&operands[0].ty), scale_of(&operands[1].ty)];
        Ok(self.folded(Expr::new(Op::Compare(Comparison { relation, scales, padded }), operands, Type::Bool)))
    }

    /// Reads an untyped null, or text that the rules let be read, as the kind of value that `other` is.
    fn beside(&self, expr: Expr, other: &Expr) -> Result<Expr> {
        let is_readable = is_text(&expr.ty) && (expr.value().is_some() || self.runtime.table().converts_freely);
        match &other.ty {
            ty if expr.is_untyped() => self.convert(expr, ty, Purpose::Operand),
            Type::Float32 if let Some(single) = self.as_single(&expr) => Ok(single),
            ty if !is_readable || is_text(ty) => Ok(expr),
            Type::Bool if !self.runtime.table().converts_freely => self.convert(expr, &Type::Bool, Purpose::Operand),
            ty if is_number(ty) => {
                let literal = expr.value().and_then(Value::text).and_then(exact_literal);
                literal.map_or_else(|| self.numeric(expr), Ok)
            }
            ty => self.argument(expr, ty, Purpose::Operand),
        }
    }

    /// The `float32` that is spelled as this constant is, if there is one.
    fn as_single(&self, expr: &Expr) -> Option<Expr> {
        let spelled = expr.value().filter(|_| self.narrows_constants && is_number(&expr.ty))?.plain(&expr.ty)?;
        let single = spelled.parse::<f32>().ok()?;
        let is_same = single.to_string().parse::<f64>() == spelled.parse();
        is_same.then(|| Expr::constant(Value::Float(single.into()), Type::Float32))
    }

    pub(super) fn chain(&mut self, op: Op, parts: &[Syntax], ty: Type) -> Result<Expr> {
        let mut operands = Vec::new();
        for part in parts {
            operands.push(self.operand_as(part, &ty)?);
        }
        Ok(self.folded(Expr::new(op, operands, ty)))
    }

    pub(super) fn conditional(&mut self, parts: &[Syntax], target: Option<&Type>) -> Result<Expr> {
        let mut operands = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let is_condition = index % 2 == 0 && index + 1 < parts.len();
            operands.push(if is_condition {
                self.operand_as(part, &Type::Bool)?
            } else {
                self.assigned(part, target)?
            });
        }
        self.choice(operands)
    }

    /// An `If` of conditions and values in turn, with the values brought to one type.
    pub fn choice(&self, mut operands: Vec<Expr>) -> Result<Expr> {
        let count = operands.len();
        let values = || (0..count).filter(|index| index % 2 == 1 || index + 1 == count);
        let Some(ty) = self.unify(values().map(|index| &operands[index]))? else { return Ok(Expr::untyped()) };
        for index in values() {
            let value = std::mem::replace(&mut operands[index], Expr::untyped());
            operands[index] = self.convert(value, &ty, Purpose::Operand)?;
        }
        let nullable = values().any(|index| operands[index].nullable);
        // Arms whose conditions are constant are settled now.
        let (mut kept, mut rest) = (Vec::new(), operands.into_iter());
        while let Some(first) = rest.next() {
            match (rest.next(), first.value()) {
                (Some(value), None) => kept.extend([first, value]),
                (Some(_), Some(condition)) if !condition.is_true() => {}
                (value, _) if kept.is_empty() => return Ok(Expr { nullable, ..value.unwrap_or(first) }),
                (value, _) => {
                    kept.push(value.unwrap_or(first));
                    break;
                }
            }
        }
        Ok(Expr { nullable, ..Expr::new(Op::If, kept, ty) })
    }

    /// The type that holds all of `values`; `None` if they are all untyped nulls.
    pub fn unify<'e>(&self, values: impl Iterator<Item = &'e Expr>) -> Result<Option<Type>> {
        let (texts, mut values): (Vec<_>, Vec<_>) =
            values.filter(|value| !value.is_untyped()).partition(|value| is_text(&value.ty) && value.value().is_some());
        // Constant text beside dates or numbers is read as one of them.
        let mut all_texts = Vec::new();
        let other = values.first().filter(|first| !is_text(&first.ty)).copied();
        for &text in &texts {
            let read = other.filter(|other| !is_number(&other.ty) || !self.runtime.table().converts_freely);
            let read =
                read.and_then(|other| self.beside(text.clone(), other).ok()).filter(|read| read.value().is_some());
            let is_literal = other.is_some_and(|other| other.value().is_some() && is_number(&other.ty));
            all_texts.push(read.filter(|_| !is_literal).unwrap_or_else(|| text.clone()));
        }
        values.extend(&all_texts);
        let any_decimal = values.iter().any(|value| matches!(value.ty, Type::Decimal { .. }));
        let any_single = values.iter().any(|value| value.ty == Type::Float32);
        let mut types = values.iter().map(|value| match value.ty {
            _ if any_single && self.as_single(value).is_some() => Type::Float32,
            _ if any_decimal && value.ty.is_integer() => Type::Decimal { precision: digits_of(value).0, scale: 0 },
            _ => value.ty.clone(),
        });
        let first = types.next();
        let unify = |all: Type, ty: Type| match common_type(&all, &ty) {
            Some(common) => Ok(common),
            None if self.runtime.table().converts_freely && (is_text(&all) || is_text(&ty)) => Ok(Type::STRING),
            None => Err(Error::invalid(format!("one value has type {all} and another {ty}"))
                .help("convert one of them, or declare the result's `type`")),
        };
        first.map(|first| types.try_fold(first, unify)).transpose()
    }

    pub(super) fn brackets(&mut self, parts: &[Syntax]) -> Result<Expr> {
        let mut operands = Vec::new();
        for part in parts {
            operands.push(self.operand(part)?);
        }
        let name = match (&operands[0].ty, parts.len()) {
            (Type::Vector { .. }, 2) => return functions::element(self, operands.remove(0), operands.remove(0)),
            (_, 2) => "Right",
            (_, 3) => "Substring",
            (_, 4) => "Field",
            _ => {
                return Err(Error::invalid(
                    "square brackets hold `count`, `start, count` or `delimiter, first, count`",
                ));
            }
        };
        self.call_with(name, operands)
    }
}
