//! `= <> < <= > >=`.

use std::cmp::Ordering;

use tutti_record::decimal::Decimal;

use crate::data::{Data, Value, Vector, simd};
use crate::syntax::Relation;

#[derive(Clone, Copy)]
pub struct Comparison {
    pub relation: Relation,
    /// Of exact numbers.
    pub scales: [u8; 2],
    /// Trailing blanks and zero bytes do not count, because one side has a fixed length.
    pub padded: bool,
}

impl Comparison {
    #[inline]
    fn exact(self, left: i128, right: i128) -> bool {
        let order = Decimal::new(left, self.scales[0]).compare(Decimal::new(right, self.scales[1]));
        self.relation.holds(order, Ordering::Equal)
    }

    #[inline(always)]
    fn bytes(self, left: &[u8], right: &[u8]) -> bool {
        let (left, right) = if self.padded { (unpadded(left), unpadded(right)) } else { (left, right) };
        match self.relation {
            // Most unequal strings differ in length or in the first byte, which saves a call.
            Relation::Equal | Relation::NotEqual => {
                let may_be_equal = left.len() == right.len() && left.first() == right.first();
                (may_be_equal && (left.len() <= 1 || left == right)) == (self.relation == Relation::Equal)
            }
            relation => relation.holds(left.cmp(right), Ordering::Equal),
        }
    }

    #[inline]
    pub fn row(self, left: &Value, right: &Value) -> Value {
        Value::Int(i64::from(match (left, right) {
            (Value::Null, _) | (_, Value::Null) => return Value::Null,
            (Value::Float(left), Value::Float(right)) => self.relation.holds(left, right),
            _ => match (left.unscaled(), right.unscaled()) {
                (Some(left), Some(right)) => self.exact(left, right),
                _ => self.bytes(left.bytes(), right.bytes()),
            },
        }))
    }

    pub fn column(self, left: &Vector, right: &Vector) -> Vector {
        let rows = left.len().max(right.len());
        let truths = match (&left.data, &right.data) {
            (Data::Int(left), Data::Int(right)) if self.scales[0] == self.scales[1] => self.each(left, right),
            (Data::Float(left), Data::Float(right)) => self.each(left, right),
            (Data::Bytes(left), Data::Bytes(right)) => {
                let (left, right) = (left.view(), right.view());
                (0..rows).map(|row| self.bytes(left.bytes(row), right.bytes(row)).into()).collect()
            }
            _ => (0..rows).map(|row| self.exact(left.unscaled(row), right.unscaled(row)).into()).collect(),
        };
        Vector { nulls: Vector::any_null([left, right], rows), ..truths.into() }
    }

    fn each<T: PartialOrd + Copy>(self, left: &[T], right: &[T]) -> Vec<i64> {
        match self.relation {
            Relation::Equal => each_pair(left, right, |a, b| a == b),
            Relation::NotEqual => each_pair(left, right, |a, b| a != b),
            Relation::Less => each_pair(left, right, |a, b| a < b),
            Relation::LessOrEqual => each_pair(left, right, |a, b| a <= b),
            Relation::Greater => each_pair(left, right, |a, b| a > b),
            Relation::GreaterOrEqual => each_pair(left, right, |a, b| a >= b),
        }
    }
}

fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| !matches!(byte, b' ' | 0)).map_or(0, |last| last + 1)]
}

fn each_pair<T: Copy>(left: &[T], right: &[T], holds: impl Fn(T, T) -> bool) -> Vec<i64> {
    match (left, right) {
        (&[left], _) => simd::collect(right.iter().map(move |&right| holds(left, right).into())),
        (_, &[right]) => simd::collect(left.iter().map(move |&left| holds(left, right).into())),
        _ => simd::collect(left.iter().zip(right).map(move |(&left, &right)| holds(left, right).into())),
    }
}
