//! `+ - * /`. [`Exact::apply`] defines the meaning; the column paths are quicker ways to the same values.

use tutti_record::Type;
use tutti_record::decimal::{Decimal, Rounding, power_of_ten};

use crate::data::{Data, Lane, Value, Vector, range_of, scale_of, zip};
use crate::runtime::Fault;
use crate::syntax::Operator;

#[derive(Clone)]
pub enum Arithmetic {
    /// With `strict`, an infinity from finite operands or a division by zero fails the row.
    Float {
        operator: Operator,
        strict: bool,
    },
    Exact(Box<Exact>),
}

#[derive(Clone)]
pub struct Exact {
    pub operator: Operator,
    scales: [u8; 2],
    result: Type,
    range: (i128, i128),
    rounding: Rounding,
    /// The operands' types show that the result fits.
    proven: bool,
    zero_is_fatal: bool,
}

impl Arithmetic {
    /// `bounds` are the greatest unscaled magnitudes of the operands.
    pub fn exact(
        operator: Operator,
        (scales, bounds): ([u8; 2], [i128; 2]),
        result: &Type,
        rounding: Rounding,
        zero_is_fatal: bool,
    ) -> Self {
        let range = range_of(result).unwrap_or_default();
        let (left, right) = (Decimal::new(bounds[0], scales[0]), Decimal::new(bounds[1], scales[1]));
        let greatest = match operator {
            Operator::Add | Operator::Subtract => left.plus(right, scale_of(result), Rounding::Ceil),
            Operator::Multiply => left.times(right, scale_of(result), Rounding::Ceil),
            Operator::Divide => None,
        };
        let proven = greatest.is_some_and(|greatest| greatest.unscaled <= range.1);
        Self::Exact(Box::new(Exact {
            operator,
            scales,
            result: result.clone(),
            range,
            rounding,
            proven,
            zero_is_fatal,
        }))
    }

    pub fn is_fallible(&self) -> bool {
        match self {
            Self::Float { strict, .. } => *strict,
            Self::Exact(exact) => !exact.proven,
        }
    }

    #[inline]
    pub fn row(&self, left: &Value, right: &Value) -> Result<Value, Fault> {
        match (self, left, right) {
            (&Self::Float { operator, strict }, &Value::Float(left), &Value::Float(right)) => {
                let result = float(operator, left, right);
                float_fault(operator, left, right, result).filter(|_| strict).map_or(Ok(Value::Float(result)), Err)
            }
            (Self::Exact(exact), _, _) => match (left.unscaled(), right.unscaled()) {
                (Some(left), Some(right)) => match exact.apply(left, right) {
                    Some(result) => Ok(Value::exact(result, &exact.result)),
                    None => Err(exact.fault(left, right)),
                },
                _ => Ok(Value::Null),
            },
            _ => Ok(Value::Null),
        }
    }

    /// Rows that are added to `faults` are null.
    pub fn column(&self, left: &Vector, right: &Vector, faults: &mut Vec<(usize, Fault)>) -> Vector {
        let rows = left.len().max(right.len());
        let data = match (self, &left.data, &right.data) {
            (&Self::Float { operator, strict }, Data::Float(a), Data::Float(b)) => {
                let results = match operator {
                    Operator::Add => zip(a, b, |a, b| a + b),
                    Operator::Subtract => zip(a, b, |a, b| a - b),
                    Operator::Multiply => zip(a, b, |a, b| a * b),
                    Operator::Divide => zip(a, b, |a, b| a / b),
                };
                if strict && !results.iter().fold(true, |finite, result| finite & result.is_finite()) {
                    let fault = |row: usize| float_fault(operator, a[row % a.len()], b[row % b.len()], results[row]);
                    faults.extend((0..rows).filter_map(|row| Some((row, fault(row)?))));
                }
                Data::Float(results.into())
            }
            (Self::Exact(exact), ..) => {
                exact.quickly(left, right).unwrap_or_else(|| exact.checked(left, right, faults))
            }
            _ => Data::Float(vec![0.0; rows].into()),
        };
        let mut vector = Vector { data, nulls: Vector::any_null([left, right], rows) };
        faults.retain(|(row, _)| !vector.is_null(*row));
        vector.nullify(faults.iter().map(|(row, _)| *row));
        vector
    }
}

fn float(operator: Operator, left: f64, right: f64) -> f64 {
    match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
    }
}

#[inline]
fn float_fault(operator: Operator, left: f64, right: f64, result: f64) -> Option<Fault> {
    (!result.is_finite() && left.is_finite() && right.is_finite()).then(|| {
        let problem = if right == 0.0 { "division by zero" } else { "the result is out of range for float64" };
        Fault::row(format!("{left:?} {} {right:?}: {problem}", operator.symbol()))
    })
}

impl Exact {
    #[inline]
    fn apply(&self, left: i128, right: i128) -> Option<i128> {
        let (left, right) = (Decimal::new(left, self.scales[0]), Decimal::new(right, self.scales[1]));
        let scale = scale_of(&self.result);
        let result = match self.operator {
            Operator::Add => left.plus(right, scale, self.rounding),
            Operator::Subtract => left.plus(right.negated(), scale, self.rounding),
            Operator::Multiply => left.times(right, scale, self.rounding),
            Operator::Divide => left.over(right, scale, self.rounding),
        };
        Some(result?.unscaled).filter(|result| (self.range.0..=self.range.1).contains(result))
    }

    #[cold]
    fn fault(&self, left: i128, right: i128) -> Fault {
        let [a, b] = [Decimal::new(left, self.scales[0]), Decimal::new(right, self.scales[1])];
        let operation = format!("{a} {} {b}", self.operator.symbol());
        match (self.operator, right) {
            (Operator::Divide, 0) if self.zero_is_fatal => Fault::fatal(format!("{operation}: division by zero")),
            (Operator::Divide, 0) => Fault::row(format!("{operation}: division by zero")),
            _ => Fault::row(format!("{operation}: the result is out of range for {}", self.result)),
        }
    }

    fn checked(&self, left: &Vector, right: &Vector, faults: &mut Vec<(usize, Fault)>) -> Data {
        let results = (0..left.len().max(right.len())).map(|row| {
            let (a, b) = (left.unscaled(row), right.unscaled(row));
            self.apply(a, b).unwrap_or_else(|| {
                faults.push((row, self.fault(a, b)));
                0
            })
        });
        let results: Vec<i128> = results.collect();
        match Lane::of(&self.result) {
            Lane::Wide => Data::Wide(results.into()),
            _ => Data::Int(results.iter().map(|&result| result as i64).collect()),
        }
    }

    /// 64-bit operands and no rounding. The arithmetic wraps, because the values under nulls are arbitrary.
    fn quickly(&self, left: &Vector, right: &Vector) -> Option<Data> {
        let (Data::Int(a), Data::Int(b)) = (&left.data, &right.data) else { return None };
        let unit = |from: u8| i64::try_from(power_of_ten(scale_of(&self.result).checked_sub(from)?)).ok();
        let is_wide = Lane::of(&self.result) == Lane::Wide;
        if !self.proven {
            return self.integers(a, b);
        }
        if self.operator == Operator::Multiply {
            let wide = |a: i64, b: i64| i128::from(a) * i128::from(b);
            return Some(match (is_wide, unit(self.scales[0] + self.scales[1])?) {
                (true, 1) => Data::Wide(zip(a, b, wide).into()),
                (true, unit) => Data::Wide(zip(a, b, |a, b| wide(a, b).wrapping_mul(unit.into())).into()),
                (false, unit) => Data::Int(zip(a, b, |a, b| a.wrapping_mul(b).wrapping_mul(unit)).into()),
            });
        }
        let sign = if self.operator == Operator::Subtract { -1 } else { 1 };
        let (x, y) = (unit(self.scales[0])?, sign * unit(self.scales[1])?);
        Some(match (is_wide, x, y) {
            (false, 1, 1) => Data::Int(zip(a, b, i64::wrapping_add).into()),
            (false, 1, -1) => Data::Int(zip(a, b, i64::wrapping_sub).into()),
            (false, ..) => Data::Int(zip(a, b, |a, b| a.wrapping_mul(x).wrapping_add(b.wrapping_mul(y))).into()),
            _ => Data::Wide(zip(a, b, |a, b| i128::from(a) * i128::from(x) + i128::from(b) * i128::from(y)).into()),
        })
    }

    /// `None` if any row overflows.
    fn integers(&self, a: &[i64], b: &[i64]) -> Option<Data> {
        let mut overflowed = false;
        let mut note = |(result, overflow): (i64, bool)| {
            overflowed |= overflow;
            result
        };
        let results = match self.operator {
            _ if self.result != Type::Int64 => return None,
            Operator::Add => zip(a, b, |a, b| note(a.overflowing_add(b))),
            Operator::Subtract => zip(a, b, |a, b| note(a.overflowing_sub(b))),
            Operator::Multiply => zip(a, b, |a, b| note(a.overflowing_mul(b))),
            Operator::Divide => zip(a, b, |a, b| note(a.checked_div(b).map_or((0, true), |result| (result, false)))),
        };
        (!overflowed).then(|| Data::Int(results.into()))
    }
}
