//! Which states each function needs, and how they become its result.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, StructArray};
use arrow_buffer::i256;
use serde::{Deserialize, Serialize};
use tutti_record::decimal::QUOTIENT_SCALE;
use tutti_record::keys::{SortKey, canonical};
use tutti_record::{Column, Error, MAX_DECIMAL_DIGITS, Result, Schema, Type};

use super::calls::{Call, Function};
use super::edges::{self, Edge};
use super::float_sum::FloatSum;
use super::moments::{self, Reading, Statistic, summary_fields, summary_type};
use super::states::{State, too_large};
use crate::matching::filled;

/// The options that all the functions of a stage share.
#[derive(Default)]
pub struct Settings {
    pub order_by: Vec<SortKey>,
    pub population: bool,
    pub zero_for_null: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub column: Column,
    /// The call, as the job has it.
    pub text: String,
    recipe: Recipe,
    zero_for_null: bool,
}

/// The numbers are those of states.
#[derive(Clone, Serialize, Deserialize)]
enum Recipe {
    Plain(usize),
    /// With a count, a mean.
    Sum {
        sum: usize,
        count: Option<usize>,
    },
    Difference(usize, usize),
    Edge(usize),
    Statistic(usize, Statistic, Reading),
    Summary {
        moments: usize,
        reading: Reading,
        rows: usize,
        least: usize,
        greatest: usize,
    },
}

fn decimal(scale: u8) -> Type {
    Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale }
}

fn check_number(column: &Column) -> Result<()> {
    if column.ty.is_float() || column.ty.exact_digits().is_some() {
        return Ok(());
    }
    Err(Error::invalid(format!("this needs a number, not a {}", column.ty))
        .help("declare the column's type where it is read"))
}

/// The type of a sum or difference of such numbers.
fn sum_type(ty: &Type) -> Type {
    match ty.exact_digits() {
        None => Type::Float64,
        Some(_) if ty.is_integer() => Type::Int64,
        Some((_, scale)) => decimal(scale),
    }
}

/// Adds the states that a call lacks. `may_be_empty` says whether a group can have no rows.
pub fn plan(
    call: &Call<Column>,
    settings: &Settings,
    may_be_empty: bool,
    input: &Schema,
    states: &mut Vec<State>,
) -> Result<Outcome> {
    let is_other_distinct = |state: &State| matches!(state, State::Distinct(of) if Some(of) != call.argument.as_ref());
    if call.function == Function::CountDistinct && states.iter().any(is_other_distinct) {
        return Err(Error::invalid("a stage can count the distinct values of only one argument")
            .help("use an aggregator for each, and join their results"));
    }
    let mut state = |state: State| {
        states.iter().position(|known| *known == state).unwrap_or_else(|| {
            states.push(state);
            states.len() - 1
        })
    };
    let outcome = |ty: Type, nullable: bool, recipe| {
        let zero_for_null = settings.zero_for_null && nullable && (ty.is_float() || ty.exact_digits().is_some());
        let column = Column::new(&call.name, ty).nullable(nullable && !zero_for_null);
        Ok(Outcome { column, text: call.text.text.clone(), recipe, zero_for_null })
    };
    let count = State::Count(call.argument.clone().filter(|column| column.nullable));
    let Some(of) = call.argument.clone().filter(|_| call.function != Function::Count) else {
        return outcome(Type::Int64, false, Recipe::Plain(state(count)));
    };
    let (ty, nullable, second) = (of.ty.clone(), of.nullable || may_be_empty, call.second.clone());
    let is_summary = ty == summary_type();
    if ty.is_nested() && !is_summary {
        return Err(Error::invalid(format!("a {ty} cannot be aggregated")));
    }
    if matches!(call.function, Function::Range | Function::Summary | Function::Statistic(_)) && !is_summary {
        std::iter::once(&of).chain(&second).try_for_each(check_number)?;
    }
    let extreme = |of: &Column, greatest| State::Extreme { of: of.clone(), greatest };
    let reading = Reading::new(&ty, second.as_ref().map(|weight| &weight.ty), settings.population);
    let moments = State::Moments { of: of.clone(), weight: second.clone() };
    match call.function {
        Function::Count | Function::Missing => {
            outcome(Type::Int64, false, Recipe::Difference(state(State::Count(None)), state(count)))
        }
        Function::CountDistinct => outcome(Type::Int64, false, Recipe::Plain(state(State::Distinct(of)))),
        Function::Min | Function::Max => {
            outcome(ty, nullable, Recipe::Plain(state(extreme(&of, call.function == Function::Max))))
        }
        Function::Range => {
            let least = state(extreme(second.as_ref().unwrap_or(&of), false));
            outcome(sum_type(&ty), nullable, Recipe::Difference(state(extreme(&of, true)), least))
        }
        Function::First | Function::Last => {
            let edge = Edge::new(of, &settings.order_by, call.function == Function::Last, input);
            outcome(ty, nullable, Recipe::Edge(state(State::Edge(edge))))
        }
        Function::Summary => {
            let (least, greatest) = (state(extreme(&of, false)), state(extreme(&of, true)));
            let (moments, rows) = (state(moments), state(State::Count(None)));
            outcome(summary_type(), false, Recipe::Summary { moments, reading, rows, least, greatest })
        }
        Function::Statistic(statistic @ (Statistic::Sum | Statistic::Mean)) if second.is_none() && !is_summary => {
            let count = (statistic == Statistic::Mean).then(|| state(count));
            let sum = state(if ty.is_float() { State::FloatSum(of) } else { State::ExactSum(of) });
            let mean_type =
                ty.exact_digits().filter(|_| count.is_some()).map(|(_, scale)| decimal(scale.max(QUOTIENT_SCALE)));
            outcome(mean_type.unwrap_or(sum_type(&ty)), nullable, Recipe::Sum { sum, count })
        }
        Function::Statistic(statistic) => {
            let ty = reading.scale_of(statistic).map_or(Type::Float64, decimal);
            outcome(ty, true, Recipe::Statistic(state(moments), statistic, reading))
        }
    }
}

impl Outcome {
    /// The numbers of the states that it is worked out from.
    pub fn states(&self) -> Vec<usize> {
        match self.recipe {
            Recipe::Plain(state) | Recipe::Edge(state) | Recipe::Statistic(state, ..) => vec![state],
            Recipe::Sum { sum: state, .. } | Recipe::Summary { moments: state, .. } => vec![state],
            Recipe::Difference(first, second) => vec![first, second],
        }
    }

    /// The results that some complete states stand for.
    pub fn values(&self, states: &[ArrayRef]) -> Result<ArrayRef> {
        let ty = &self.column.ty;
        let values = match self.recipe {
            Recipe::Plain(state) => states[state].clone(),
            Recipe::Sum { sum, count } if ty.is_float() => float_sums(&states[sum], count.map(|count| &states[count]))?,
            Recipe::Sum { sum, count } => {
                exact_sums(states[sum].as_primitive(), count.map(|count| &states[count]), ty)?
            }
            Recipe::Difference(greater, less) => difference(&states[greater], &states[less], ty)?,
            Recipe::Edge(state) => edges::values(&states[state], ty)?,
            Recipe::Statistic(state, statistic, reading) => reading.statistics(statistic, &states[state], ty)?,
            Recipe::Summary { moments, reading, rows, least, greatest } => {
                let statistic = |statistic| reading.statistics(statistic, &states[moments], &Type::Float64);
                let counts: ArrayRef = Arc::new(moments::counts(&states[moments]).collect::<Int64Array>());
                let fields = vec![
                    counts.clone(),
                    difference(&states[rows], &counts, &Type::Int64)?,
                    statistic(Statistic::SumOfWeights)?,
                    canonical(&states[least], &Type::Float64)?,
                    canonical(&states[greatest], &Type::Float64)?,
                    statistic(Statistic::Mean)?,
                    statistic(Statistic::CorrectedSumOfSquares)?,
                ];
                Arc::new(StructArray::try_new(summary_fields().iter().map(Column::arrow).collect(), fields, None)?)
            }
        };
        if self.zero_for_null { filled(values, &self.column, ' ') } else { Ok(values) }
    }
}

fn count_of(counts: Option<&ArrayRef>, group: usize) -> i64 {
    counts.map_or(1, |counts| counts.as_primitive::<Int64Type>().value(group).max(1))
}

fn float_sums(states: &ArrayRef, counts: Option<&ArrayRef>) -> Result<ArrayRef> {
    let value = |group: usize, bytes: &[u8]| {
        let mut sum = FloatSum::default();
        sum.add_written(bytes);
        sum.value().map(|sum| sum / count_of(counts, group) as f64).ok_or_else(|| too_large(&Type::Float64))
    };
    let states = states.as_binary::<i32>().iter().enumerate();
    let values = states.map(|(group, bytes)| bytes.map(|bytes| value(group, bytes)).transpose());
    Ok(Arc::new(values.collect::<Result<Float64Array>>()?))
}

fn exact_sums(sums: &Decimal128Array, counts: Option<&ArrayRef>, ty: &Type) -> Result<ArrayRef> {
    let &Type::Decimal { scale, .. } = ty else {
        return Ok(Arc::new(sums.try_unary::<_, Int64Type, _>(|sum| sum.try_into().map_err(|_| too_large(ty)))?));
    };
    let (unit, limit) = (10_i128.pow(u32::from(scale) - sums.scale() as u32), 10_u128.pow(MAX_DECIMAL_DIGITS.into()));
    let value = |(group, &sum): (usize, &i128)| {
        let value = if counts.is_some() { mean(sum, unit, count_of(counts, group)) } else { Some(sum) };
        value.filter(|value| value.unsigned_abs() < limit).ok_or_else(|| too_large(ty))
    };
    let values = sums.values().iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(Decimal128Array::new(values.into(), sums.nulls().cloned()).with_data_type(ty.arrow())))
}

/// `sum * unit / count`, rounded half away from zero.
fn mean(sum: i128, unit: i128, count: i64) -> Option<i128> {
    let half = i256::from_i128(sum.signum() * i128::from(count / 2));
    (i256::from_i128(sum).checked_mul(i256::from_i128(unit))?.checked_add(half)? / i256::from(count)).to_i128()
}

fn difference(greater: &ArrayRef, less: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let wide = ty.exact_digits().map_or(Type::Float64, |(_, scale)| decimal(scale));
    let (greater, less) = (canonical(greater, &wide)?, canonical(less, &wide)?);
    if ty.is_float() {
        let pairs = greater.as_primitive::<Float64Type>().iter().zip(less.as_primitive::<Float64Type>());
        return Ok(Arc::new(pairs.map(|(greater, less)| Some(greater? - less?)).collect::<Float64Array>()));
    }
    let pairs = greater.as_primitive::<Decimal128Type>().iter().zip(less.as_primitive::<Decimal128Type>());
    let differences: Decimal128Array = pairs.map(|(greater, less)| Some(greater?.saturating_sub(less?))).collect();
    exact_sums(&differences.with_data_type(wide.arrow()), None, ty)
}
