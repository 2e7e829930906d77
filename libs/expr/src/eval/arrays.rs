//! Evaluation from Arrow arrays straight to one, for operations so cheap that moving their values to and from a lane
//! would cost more than they do.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;

use super::Frame;
use crate::data::Value;
use crate::expr::{Expr, Op, Slot};
use crate::syntax::Relation;

/// Gives the whole result, nulls included, if no row fails.
pub type OnArrays = Rc<dyn Fn(&[ArrayRef]) -> Option<ArrayRef>>;

/// The values for every row of the frame, if each part of the expression can be had this way.
pub fn on_arrays(expr: &Expr, frame: &Frame) -> Option<ArrayRef> {
    let apply = |function: &OnArrays| {
        function(&expr.operands.iter().map(|operand| on_arrays(operand, frame)).collect::<Option<Vec<_>>>()?)
    };
    let presence = |operand: &Expr| {
        let nulls = on_arrays(operand, frame)?.logical_nulls();
        Some(nulls.map_or_else(|| BooleanBuffer::new_set(frame.rows), |nulls| nulls.into_inner()))
    };
    let array = match (&expr.op, &expr.operands[..]) {
        (Op::Slot(Slot::Input(index)), _) => frame.arrays.get(*index)?.clone()?,
        (Op::Call(bound), [only]) => bound.on_arrays()?(&[on_arrays(only, frame)?])?,
        (Op::Call(bound), _) => apply(bound.on_arrays()?)?,
        // Any other operands are constants that the function has taken in.
        (Op::Columnar(_, Some(function)), [first, ..]) => function(&[on_arrays(first, frame)?])?,
        (Op::IsNull, [operand]) => Arc::new(BooleanArray::from(!&presence(operand)?)),
        (Op::Compare(comparison), [Expr { op: Op::IsNull, operands, .. }, other])
            if comparison.relation == Relation::Equal && other.value() == Some(&Value::Int(0)) =>
        {
            Arc::new(BooleanArray::from(presence(&operands[0])?))
        }
        _ => return None,
    };
    (*array.data_type() == expr.ty.arrow()).then_some(array)
}
