//! Which conversions are allowed where, and which kernel does each.

use serde::{Deserialize, Serialize};
use tutti_record::decimal::{Decimal, Rounding};
use tutti_record::text::read::advice_for_constant;
use tutti_record::{Error, Length, Reason, Result, Type, keys};

use super::calls::applied;
use super::{Checker, kernels};
use crate::adapter::{Date, Form, Time, Timestamp, scalar};
use crate::data::{Lane, Value, range_of, scale_of};
use crate::expr::Expr;
use crate::syntax::Relation;

/// Why a value is converted, which decides how much may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Operand,
    Argument,
    /// The job has declared the type.
    Assignment,
    /// The same; but where the rules would round, they truncate, as DataStage does outside a Transformer.
    Truncated,
    /// The job has also said how to round.
    Rounded(Rounding),
}

pub fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::String(_))
}

pub fn is_number(ty: &Type) -> bool {
    ty.is_float() || range_of(ty).is_some()
}

/// The digits before and after the point of an exact number.
pub fn digits_of(expr: &Expr) -> (u8, u8) {
    let (precision, scale) = expr.ty.exact_digits().unwrap_or((1, 0));
    let constant = expr.value().and_then(Value::unscaled).map(|unscaled| Decimal::new(unscaled, scale).digits());
    (constant.unwrap_or(precision) - scale, scale)
}

/// The type that holds the values of both.
pub fn common_type(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        _ if left == right => Some(left.clone()),
        (Type::Bool, other) | (other, Type::Bool) => common_type(&Type::Int8, other),
        (Type::Date, other @ Type::Timestamp { .. }) | (other @ Type::Timestamp { .. }, Type::Date) => {
            Some(other.clone())
        }
        // Unlike keys, expressions allow for the padding of a fixed length themselves.
        (Type::String(_), Type::String(_)) => Some(Type::STRING),
        (Type::Raw(_), Type::Raw(_)) => Some(Type::RAW),
        _ if (left.is_float() || right.is_float()) && is_number(left) && is_number(right) => Some(Type::Float64),
        _ => keys::common_type(left, right),
    }
}

/// Whether every value of the exact type `from` is within the range of `to`.
fn always_fits(from: &Type, to: &Type) -> bool {
    let (Some((least, most)), Some(range)) = (range_of(from), range_of(to)) else { return false };
    let fits = |bound, rounding| {
        let bound = Decimal::new(bound, scale_of(from)).rescale(scale_of(to), rounding);
        bound.is_some_and(|bound| (range.0..=range.1).contains(&bound.unscaled))
    };
    fits(least, Rounding::Floor) && fits(most, Rounding::Ceil)
}

/// Whether the exact type `to` holds every value of `from`, with every digit.
pub fn is_widening(from: &Type, to: &Type) -> bool {
    scale_of(from) <= scale_of(to) && always_fits(from, to)
}

/// The same number, without a conversion that only widened it.
pub fn unwidened(mut expr: Expr) -> Expr {
    if expr.converted().is_some_and(|inner| is_widening(&inner.ty, &expr.ty)) {
        expr.operands.swap_remove(0)
    } else {
        expr
    }
}

/// Whether a value of `from` is, bit for bit, the same value of `to`.
fn is_same_value(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Type::String(from), Type::String(to)) | (Type::Raw(from), Type::Raw(to)) => match (from, to) {
            (Length::Max(from), Length::Max(to)) => from <= to,
            _ => *to == Length::Unbounded,
        },
        (Type::Float32, Type::Float64) => true,
        (Type::Time { .. }, Type::Time { microseconds })
        | (Type::Timestamp { .. }, Type::Timestamp { microseconds }) => *microseconds,
        _ => {
            *to != Type::Bool
                && scale_of(from) == scale_of(to)
                && Lane::of(from) == Lane::of(to)
                && always_fits(from, to)
        }
    }
}

impl Checker<'_> {
    /// A constant that cannot be converted is an error now, unless the rules leave that to the run.
    pub fn convert(&self, expr: Expr, to: &Type, purpose: Purpose) -> Result<Expr> {
        let was_constant = expr.value().is_some();
        let converted = self.unfolded_conversion(expr, to, purpose)?;
        match (was_constant && converted.value().is_none()).then(|| self.try_fold(&converted)).flatten() {
            Some(Ok(value)) => Ok(Expr::constant(value, converted.ty)),
            Some(Err(fault)) if !self.runtime.table().converts_freely => {
                let mut error = Error::invalid(fault.message()).because(Reason::BadConstant);
                error.help = advice_for_constant(&converted.ty);
                Err(error)
            }
            _ => Ok(converted),
        }
    }

    pub fn unfolded_conversion(&self, expr: Expr, to: &Type, purpose: Purpose) -> Result<Expr> {
        if expr.is_untyped() {
            return Ok(Expr::constant(Value::Null, to.clone()));
        }
        let freely = self.runtime.table().converts_freely;
        let expr = self.in_job_format(&expr, to)?.unwrap_or(expr);
        let expr = if freely && is_number(to) && expr.ty != *to { unwidened(expr) } else { expr };
        let unpads = freely && purpose != Purpose::Operand && matches!(expr.ty, Type::String(Length::Fixed(_)));
        if is_same_value(&expr.ty, to) && (!unpads || expr.ty == *to) {
            return Ok(Expr { ty: to.clone(), ..expr });
        }
        let expr = match (&expr.ty, to) {
            (from, Type::Bool) if is_number(from) => return self.compare(Relation::NotEqual, expr, Expr::integer(0)),
            (from, Type::String(Length::Max(_) | Length::Fixed(_))) if !is_text(from) => {
                self.convert(expr, &Type::STRING, purpose)?
            }
            (Type::String(_), Type::Raw(Length::Max(_) | Length::Fixed(_))) => {
                self.convert(expr, &Type::RAW, purpose)?
            }
            (from, Type::Float32) if range_of(from).is_some() => self.convert(expr, &Type::Float64, purpose)?,
            _ => expr,
        };
        let form = self.conversion(&expr, to, purpose)?;
        Ok(applied("", form, vec![expr], to.clone()))
    }

    fn conversion(&self, expr: &Expr, to: &Type, purpose: Purpose) -> Result<Form> {
        let (from, freely) = (&expr.ty, self.runtime.table().converts_freely);
        let refused = |help: &str| Err(Error::invalid(format!("this has type {from}, but {to} is needed")).help(help));
        let rounding = match purpose {
            Purpose::Rounded(rounding) => Some(rounding),
            _ if !freely => None,
            Purpose::Truncated => Some(Rounding::TruncZero),
            _ if to.is_integer() && (from.is_float() || is_text(from)) => Some(Rounding::TruncZero),
            _ => Some(Rounding::RoundInf),
        };
        // A constant is allowed to try, and fails here and now if it does not fit.
        let may_narrow = rounding.is_some() || expr.value().is_some();
        let is_exact = |ty: &Type| range_of(ty).is_some();
        let is_clock = |ty: &Type| matches!(ty, Type::Date | Type::Time { .. } | Type::Timestamp { .. });
        let round_it = || match purpose {
            Purpose::Truncated => {
                refused("name a conversion and its rounding, such as `decimal_from_decimal[round_inf]`")
            }
            _ => refused(&format!("say how to round it, such as `Round(x, {})`", scale_of(to))),
        };
        Ok(match (from, to) {
            _ if from.is_nested() || to.is_nested() => {
                return refused("vectors and subrecords are only passed on as they are");
            }
            (Type::String(from), Type::String(to)) => kernels::fit_text(*from, *to, self.runtime.pad()?),
            (Type::Raw(_), Type::Raw(to)) => kernels::fit_raw(*to),
            (_, Type::String(_)) => kernels::to_text(from, self.runtime.table()),
            (Type::String(_), Type::Raw(_)) => scalar(str::as_bytes),
            (Type::String(_), _) => {
                if !may_narrow && (purpose == Purpose::Operand || (purpose == Purpose::Argument && !is_clock(to))) {
                    return refused("declare its type where it is read, or convert it, such as with `StringToDecimal`");
                }
                kernels::from_text(to, rounding, self.runtime.table())
            }
            _ if is_exact(from) && is_exact(to) => match rounding {
                _ if scale_of(from) > scale_of(to) && !may_narrow => return round_it(),
                Some(_) if purpose == Purpose::Truncated && scale_of(from) > scale_of(to) => {
                    kernels::rescale(rounding, true)
                }
                _ if is_widening(from, to) => kernels::widen(scale_of(to) - scale_of(from)),
                _ if always_fits(from, to) && rounding.is_some() => kernels::rescale(rounding, false).infallible(),
                _ => kernels::rescale(rounding, false),
            },
            _ if from.is_float() && is_exact(to) => {
                if !may_narrow {
                    return round_it();
                }
                kernels::float_to_exact(rounding)
            }
            (_, Type::Float64) if is_exact(from) => kernels::exact_to_float(),
            (Type::Float64, Type::Float32) => scalar(kernels::single),
            (Type::Date, Type::Timestamp { .. }) => scalar(kernels::midnight).infallible(),
            (Type::Time { .. }, Type::Time { .. }) => scalar(|time: Time| time),
            (Type::Timestamp { .. }, Type::Timestamp { .. }) => scalar(|time: Timestamp| time),
            (Type::Timestamp { .. }, Type::Date | Type::Time { .. }) if rounding.is_none() => {
                return refused("use `TimestampToDate` or `TimestampToTime`");
            }
            (Type::Timestamp { .. }, Type::Date) => scalar(|time: Timestamp| Date::new(kernels::day_and_time(time).0)),
            (Type::Timestamp { .. }, Type::Time { .. }) => {
                scalar(|time: Timestamp| Time(kernels::day_and_time(time).1))
            }
            _ => return refused("convert it with a function"),
        })
    }
}
