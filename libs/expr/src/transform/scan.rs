//! Carried variables without the row loop, for the common shapes: the value from the row before, and running totals.
//!
//! This is only a shortcut. It changes nothing until a whole batch has gone without a fault, a null in a total or a
//! bent value; at the first of those it declines, and the row loop does the batch.

use tutti_record::Result;
use tutti_record::decimal::power_of_ten;

use super::Program;
use crate::adapter::Purity;
use crate::data::{Data, Lane, Value, Vector, range_of, scale_of};
use crate::eval::{Arithmetic, Columns, Frame, split};
use crate::expr::{Expr, Op, Slot};
use crate::syntax::Operator;

/// The carried variables, each after all those that it reads.
pub struct Scan(Vec<Step>);

struct Step {
    variable: usize,
    initial: Value,
    /// The variables below this one that it reads, with their initial values.
    lagged: Vec<(usize, Value)>,
    total: Option<Total>,
}

/// `total ± amount`, or `If condition Then ... Else ...` with that in one branch.
struct Total {
    amount: Expr,
    /// Brings the amount to the total's scale and sign.
    factor: i128,
    /// Within this range, no step on the way can overflow.
    range: (i128, i128),
    /// A condition, the truth at which the total starts again, and the value that it then has.
    restart: Option<(Expr, i64, Expr)>,
}

impl Total {
    fn of(expr: &Expr, variable: usize) -> Option<Self> {
        let is_other = |expr: &Expr| !expr.uses(Slot::Variable(variable));
        let (sum, restart) = match (&expr.op, &expr.operands[..]) {
            (Op::If, [condition, yes, no]) if is_other(condition) && is_other(yes) => (no, Some((condition, 1, yes))),
            (Op::If, [condition, yes, no]) if is_other(condition) && is_other(no) => (yes, Some((condition, 0, no))),
            _ => (expr, None),
        };
        let (scale, mut range) = (scale_of(&expr.ty), range_of(&expr.ty)?);
        // Conversions that keep every digit only narrow the range.
        let mut bare = |mut expr: &'_ Expr| loop {
            let (unit, (least, most)) = (power_of_ten(scale_of(&expr.ty).checked_sub(scale)?), range_of(&expr.ty)?);
            range = (range.0.max(least / unit), range.1.min(most / unit));
            match expr.converted() {
                Some(inner) => expr = inner,
                None => break Some(expr.clone()),
            }
        };
        let sum = bare(sum)?;
        let is_total = |expr: &Expr| matches!(expr.op, Op::Slot(Slot::Variable(at)) if at == variable);
        let (amount, sign) = match (&sum.op, &sum.operands[..]) {
            _ if is_total(&sum) => (Expr::integer(0), 1),
            (Op::Arithmetic(Arithmetic::Exact(exact)), [left, right]) => match exact.operator {
                Operator::Add if is_total(right) => (left.clone(), 1),
                Operator::Add if is_total(left) => (right.clone(), 1),
                Operator::Subtract if is_total(left) => (right.clone(), -1),
                _ => return None,
            },
            _ => return None,
        };
        let factor = sign * power_of_ten(scale.checked_sub(scale_of(&amount.ty))?);
        let restart = restart.map(|(condition, truth, value)| (condition.clone(), truth, value.clone()));
        is_other(&amount).then_some(Self { amount, factor, range, restart })
    }

    /// `starts` is 1 where a group starts.
    fn add_up(&self, columns: &mut Columns, starts: &[i64], [before, initial]: [&Value; 2]) -> Option<Vec<i128>> {
        let mut whole = |expr: &Expr| columns.evaluate(expr, None).ok()?.expanded(starts.len()).ok();
        let is_complete = |vector: &Vector| vector.nulls.as_ref().is_none_or(|nulls| nulls.null_count() == 0);
        let amounts = whole(&self.amount).filter(is_complete)?;
        let restarts = match &self.restart {
            Some((condition, truth, value)) => {
                Some((whole(condition)?.truth(), *truth, whole(value).filter(is_complete)?))
            }
            None => None,
        };
        let (mut total, initial, mut totals) = (before.unscaled()?, initial.unscaled()?, vec![0; starts.len()]);
        for (row, (&starts, result)) in starts.iter().zip(&mut totals).enumerate() {
            let amount = if self.factor == 1 {
                amounts.unscaled(row)
            } else {
                amounts.unscaled(row).checked_mul(self.factor)?
            };
            total = std::hint::select_unpredictable(starts == 1, initial, total).checked_add(amount)?;
            if let Some((truths, truth, values)) = &restarts {
                total = std::hint::select_unpredictable(truths[row] == *truth, values.unscaled(row), total);
            }
            *result = (self.range.0..=self.range.1).contains(&total).then_some(total)?;
        }
        Some(totals)
    }
}

impl Scan {
    /// `variables` are those of the row loop, with their initial values.
    pub fn plan(program: &Program, variables: &[(usize, Value)]) -> Option<Self> {
        let (mut steps, mut left) = (Vec::new(), variables.to_vec());
        let expr = |variable: usize| &program.variables[variable].derived.expr;
        let reads = |variable: usize, other: usize| other != variable && expr(variable).uses(Slot::Variable(other));
        while !left.is_empty() {
            let ready =
                left.iter().position(|&(variable, _)| !left.iter().any(|&(other, _)| reads(variable, other)))?;
            let (variable, initial) = left.remove(ready);
            let total = match expr(variable) {
                expr if expr.purity > Purity::PerRun => return None,
                expr if expr.uses(Slot::Variable(variable)) => Some(Total::of(expr, variable)?),
                _ => None,
            };
            let lagged = variables.iter().filter(|&&(other, _)| other > variable && reads(variable, other));
            steps.push(Step { variable, initial, lagged: lagged.cloned().collect(), total });
        }
        Some(Self(steps))
    }

    /// The frame with the variables added. `registers` hold their values before it, and `group` is the last group.
    pub fn run(&self, program: &Program, frame: &Frame, registers: &mut [Option<Value>], group: i64) -> Option<Frame> {
        let groups = frame.get(Slot::Group).ok()?.ints();
        let earlier = [&[group], &groups[..groups.len() - 1]].concat();
        let starts: Vec<i64> = groups.iter().zip(earlier).map(|(&group, earlier)| (group != earlier).into()).collect();
        let mut done = frame.clone();
        let outcome = self.0.iter().try_for_each(|step| {
            let vector = step.run(program, &done, registers, &starts)?;
            done.set(Slot::Variable(step.variable), vector);
            Some(())
        });
        if !program.runtime.bent.take().is_empty() || outcome.is_none() {
            return None;
        }
        for step in &self.0 {
            let ty = &program.variables[step.variable].derived.expr.ty;
            registers[step.variable] = Some(done.get(Slot::Variable(step.variable)).ok()?.value(frame.rows - 1, ty));
        }
        Some(done)
    }
}

impl Step {
    fn run(&self, program: &Program, frame: &Frame, registers: &[Option<Value>], starts: &[i64]) -> Option<Vector> {
        let before = |variable: usize| registers[variable].clone().unwrap_or_default();
        let mut seen = frame.clone();
        for (other, initial) in &self.lagged {
            let (slot, ty) = (Slot::Variable(*other), &program.variables[*other].derived.expr.ty);
            let [before, initial] = [&before(*other), initial].map(|value| Vector::constant(value, ty));
            seen.set(slot, lag(frame.get(slot).ok()?, starts, before, initial, ty).ok()?);
        }
        let (expr, mut columns) =
            (&program.variables[self.variable].derived.expr, Columns::new(&seen, &program.runtime));
        let vector = match &self.total {
            None => columns.evaluate(expr, None).ok()?,
            Some(total) => {
                let before = if starts[0] == 1 { self.initial.clone() } else { before(self.variable) };
                let totals = total.add_up(&mut columns, starts, [&before, &self.initial])?;
                match Lane::of(&expr.ty) {
                    Lane::Wide => Data::Wide(totals.into()).into(),
                    _ => totals.iter().map(|&total| total as i64).collect::<Vec<_>>().into(),
                }
            }
        };
        columns.faults.is_empty().then_some(vector)
    }
}

/// For each row, the value of the row before it.
fn lag(values: &Vector, starts: &[i64], before: Vector, initial: Vector, ty: &tutti_record::Type) -> Result<Vector> {
    let [mut within, first] = [0, 1].map(|wanted| split(0..starts.len() as u32, starts, wanted));
    let mut parts = vec![(first, initial)];
    if starts[0] == 0 {
        parts.push((vec![within.remove(0)], before));
    }
    if !within.is_empty() {
        let earlier = values.gather(&within.iter().map(|row| row - 1).collect::<Vec<_>>())?;
        parts.push((within, earlier));
    }
    Vector::merge(&parts, starts.len(), ty)
}
