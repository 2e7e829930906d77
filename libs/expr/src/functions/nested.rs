//! The parts of vectors, subrecords and tagged values.

use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use tutti_record::{Error, Result, Type};

use crate::adapter::Function;
use crate::check::{Checker, Purpose};
use crate::data::Vector;
use crate::expr::{Expr, Op};

pub const FUNCTIONS: &[Function] = &[
    Function::special("ElementAt(vector, index)", |checker, parts, _| {
        let (vector, index) = (checker.operand(&parts[0])?, checker.operand(&parts[1])?);
        element(checker, vector, index)
    })
    .help("The element at `index`, counted from 0, or null if there is none; also written `vector[index]`."),
    Function::special("GetVectorLength(vector)", |checker, parts, _| {
        let vector = checker.operand(&parts[0])?;
        element_type(&vector)?;
        Ok(part(vec![vector], Type::UInt32, |array, _| {
            Ok(array.as_list::<i32>().offsets().lengths().map(|length| length as i64).collect::<Vec<_>>().into())
        }))
    })
    .help("How many elements the vector has."),
];

fn element_type(vector: &Expr) -> Result<&Type> {
    match &vector.ty {
        Type::Vector { element, .. } => Ok(&element.ty),
        ty => Err(Error::invalid(format!("this has type {ty}, but a vector is needed"))),
    }
}

/// An operation on a nested first operand, which is null where any operand is.
fn part(operands: Vec<Expr>, ty: Type, find: impl Fn(&ArrayRef, &[Vector]) -> Result<Vector> + 'static) -> Expr {
    let whole = operands[0].ty.clone();
    let function = move |operands: &[Vector], rows: usize| {
        let mut found = find(&operands[0].to_arrow(&whole, rows)?, operands)?;
        found.nullify((0..rows).filter(|&row| operands.iter().any(|operand| operand.is_null(row))));
        Ok(found)
    };
    Expr::new(Op::Columnar(Rc::new(function)), operands, ty)
}

fn take(values: &dyn Array, places: impl Iterator<Item = Option<u32>>) -> Result<Vector> {
    Ok(Vector::from_arrow(&arrow_select::take::take(values, &places.collect::<UInt32Array>(), None)?))
}

pub fn element(checker: &Checker, vector: Expr, index: Expr) -> Result<Expr> {
    let ty = element_type(&vector)?.clone();
    let index = checker.convert(index, &Type::Int64, Purpose::Argument)?;
    let element = part(vec![vector, index], ty, |array, operands| {
        let list = array.as_list::<i32>();
        let place = |(row, bounds): (usize, &[i32])| {
            let place = i128::from(bounds[0]) + operands[1].unscaled(row);
            (bounds[0].into()..bounds[1].into()).contains(&place).then_some(place as u32)
        };
        take(list.values(), list.offsets().windows(2).enumerate().map(place))
    });
    Ok(Expr { nullable: true, ..element })
}

/// A field of a subrecord, or a case of a tagged value, which is null when another case is held.
pub fn field(whole: Expr, name: &str) -> Result<Expr> {
    let (Type::Subrecord(fields) | Type::Tagged(fields)) = &whole.ty else {
        return Err(Error::invalid(format!("the type {} has no field `{name}`", whole.ty)));
    };
    let unknown = || Error::unknown("field", name, fields.iter().map(|field| &field.name));
    let index = fields.iter().position(|field| field.name == name).ok_or_else(unknown)?;
    let nullable = whole.nullable || fields[index].nullable || matches!(whole.ty, Type::Tagged(_));
    let ty = fields[index].ty.clone();
    let field = part(vec![whole], ty, move |array, _| match array.as_union_opt() {
        Some(cases) => {
            let place = |row| (cases.type_id(row) as usize == index).then(|| cases.value_offset(row) as u32);
            take(cases.child(index as i8), (0..cases.len()).map(place))
        }
        None => Ok(Vector::from_arrow(array.as_struct().column(index))),
    });
    Ok(Expr { nullable, ..field })
}
