//! Mapping a function of numbers and dates over whole columns, in a loop with no branch.
//!
//! The function sees every row, the arbitrary values under nulls included, so it must not panic on any. If an argument
//! is invalid, or a result is flagged or outside the calendar, the whole column is left to the loop over rows.

use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_DAY};

use super::kernel::Scalar;
use super::{Date, Form, Time, Timestamp};
use crate::data::{Data, INVALID_DATE, Vector, simd};

pub trait Stored: ArrowNativeType {
    fn of(data: &Data) -> Option<&ScalarBuffer<Self>>;
    fn data(values: Vec<Self>) -> Data;
}

macro_rules! stored {
    ($($ty:ty, $lane:ident;)*) => {$(
        impl Stored for $ty {
            fn of(data: &Data) -> Option<&ScalarBuffer<Self>> {
                if let Data::$lane(values) = data { Some(values) } else { None }
            }
            fn data(values: Vec<Self>) -> Data {
                Data::$lane(values.into())
            }
        }
    )*};
}

stored! { i64, Int; f64, Float; }

/// An argument, and whether it is valid.
pub trait Load {
    type Stored: Stored;
    fn load(stored: Self::Stored) -> (Self, bool)
    where
        Self: Sized;
}

/// A result, and whether it is valid.
pub trait Store {
    type Stored: Stored;
    fn store(self) -> (Self::Stored, bool);
}

macro_rules! loads {
    ($($ty:ty, $stored:ty, |$value:ident| $load:expr;)*) => {$(
        impl Load for $ty {
            type Stored = $stored;
            #[inline(always)]
            fn load($value: $stored) -> (Self, bool) {
                $load
            }
        }
    )*};
}

loads! {
    i64, i64, |value| (value, true);
    f64, f64, |value| (value, true);
    Date, i64, |value| (Date(value as i32), value != INVALID_DATE);
    Time, i64, |value| (Time(value), value != i64::MIN);
    Timestamp, i64, |value| (Timestamp(value), value != i64::MIN);
}

macro_rules! stores {
    ($($($ty:ty)|+, $stored:ty, |$value:ident| $store:expr;)*) => {$($(
        impl Store for $ty {
            type Stored = $stored;
            #[inline(always)]
            fn store(self) -> ($stored, bool) {
                let $value = self;
                $store
            }
        }
    )+)*};
}

const CALENDAR: std::ops::Range<i64> =
    FIRST_DAY as i64 * MICROSECONDS_PER_DAY..(LAST_DAY as i64 + 1) * MICROSECONDS_PER_DAY;

stores! {
    bool | i8 | i16 | i32 | i64, i64, |value| (value as i64, true);
    f32 | f64, f64, |value| (value as f64, true);
    Date, i64, |date| (date.0.into(), (FIRST_DAY..=LAST_DAY).contains(&date.0));
    Time, i64, |time| (time.0, (0..MICROSECONDS_PER_DAY).contains(&time.0));
    Timestamp, i64, |timestamp| (timestamp.0, CALENDAR.contains(&timestamp.0));
}

/// A result that holds only if the flag is set.
impl<T: Store> Store for (T, bool) {
    type Stored = T::Stored;
    #[inline(always)]
    fn store(self) -> (T::Stored, bool) {
        let (stored, is_valid) = self.0.store();
        (stored, is_valid & self.1)
    }
}

/// A function that can be mapped over whole columns. `Types` only tells the implementations apart.
pub trait Lanewise<Types>: Copy {
    fn over(self, arguments: &[Vector]) -> Option<Vector>;
}

fn column<T: Stored>(vector: &Vector, rows: usize) -> Option<ScalarBuffer<T>> {
    let values = T::of(&vector.data)?;
    if values.len() == rows { Some(values.clone()) } else { Some(vec![*values.first()?; rows].into()) }
}

macro_rules! arities {
    ($(($A:ident $a:ident $($B:ident $b:ident)*) as $row:pat,)*) => {$(
        impl<F: Fn($A, $($B),*) -> R + Copy, R: Store, $A: Load, $($B: Load),*> Lanewise<(R, $A, $($B,)*)> for F {
            fn over(self, arguments: &[Vector]) -> Option<Vector> {
                let rows = arguments.iter().map(Vector::len).max()?;
                let [$a, $($b),*] = arguments else { return None };
                let ($a, $($b,)*) = (column::<$A::Stored>($a, rows)?, $(column::<$B::Stored>($b, rows)?,)*);
                let results = simd::map_if(
                    $a[..].iter()$(.zip(&$b[..]))*,
                    #[inline(always)]
                    move |$row| {
                        let ($a, $($b,)*) = ($A::load(*$a), $($B::load(*$b),)*);
                        let (stored, is_valid) = self($a.0, $($b.0),*).store();
                        (stored, is_valid & $a.1 $(& $b.1)*)
                    },
                );
                Some(Stored::data(results?).into())
            }
        }
    )*};
}

arities! {
    (A a) as a,
    (A a B b) as (a, b),
    (A a B b C c D d) as (((a, b), c), d),
}

impl Form {
    /// A [`Form::shortcut`] that maps `function` over the arguments, which are as stored: decimals are unscaled.
    /// It may return its result with a flag, which is false for the rows that it cannot do.
    pub fn vectorised<Types>(self, function: impl Lanewise<Types> + 'static) -> Self {
        self.shortcut(move |arguments, _| function.over(arguments))
    }
}

/// A [`scalar`](super::scalar) function that is its own vectorised form.
pub fn lanewise<S, L>(function: impl Scalar<S> + Lanewise<L> + 'static) -> Form {
    function.form().vectorised(function)
}
