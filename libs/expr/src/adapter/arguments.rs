//! The Rust types that a function can take, and how each is read from a column.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use arrow_buffer::NullBuffer;
use tutti_record::Type;

use super::{Call, Date, Decimal, Fault, Rounding, Time, Timestamp, Window};
use crate::data::{Data, INVALID_DATE, SpanView, Value, Vector, scale_of, simd};

/// The kind of value that an argument is converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Bool,
    Int,
    UInt,
    Decimal,
    Float,
    Text,
    Raw,
    Date,
    Time,
    Timestamp,
}

impl Wanted {
    pub fn ty(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Int => Type::Int64,
            Self::UInt => Type::UInt64,
            Self::Decimal => Type::Decimal { precision: 38, scale: 10 },
            Self::Float => Type::Float64,
            Self::Text => Type::STRING,
            Self::Raw => Type::RAW,
            Self::Date => Type::Date,
            Self::Time => Type::Time { microseconds: true },
            Self::Timestamp => Type::Timestamp { microseconds: true },
        }
    }
}

type Check = fn(&str, Call) -> Result<(), Fault>;

#[derive(Clone, Copy)]
pub struct Formal {
    pub wanted: Wanted,
    pub optional: bool,
    pub takes_null: bool,
    /// Tries to prepare a constant.
    pub check: Option<Check>,
}

impl Formal {
    const fn of(wanted: Wanted) -> Option<Self> {
        Some(Self { wanted, optional: false, takes_null: false, check: None })
    }
}

/// The last text that an argument was prepared from, and the result.
pub type Cache = RefCell<Option<(String, Rc<dyn Any>)>>;

/// One argument, for a column or for a single row. Only the slice of its own lane is filled.
#[derive(Clone, Copy)]
pub struct View<'a> {
    ints: &'a [i64],
    wides: &'a [i128],
    floats: &'a [f64],
    pub(super) spans: SpanView<'a>,
    /// Zero for a constant, so that every row reads the first value.
    mask: usize,
    nulls: Option<&'a NullBuffer>,
    is_null: bool,
    ty: &'a Type,
    cache: Option<&'a Cache>,
}

impl<'a> View<'a> {
    /// Reads as zero or empty.
    pub(super) fn null() -> Self {
        let (spans, ty) = (SpanView::of_text(""), &Type::Bool);
        Self { ints: &[0], wides: &[], floats: &[0.0], spans, mask: 0, nulls: None, is_null: true, ty, cache: None }
    }

    pub(super) fn of_vector(vector: &'a Vector, ty: &'a Type, cache: &'a Cache) -> Self {
        let mask = if vector.len() == 1 { 0 } else { usize::MAX };
        let view = Self { mask, nulls: vector.nulls.as_ref(), is_null: false, ty, cache: Some(cache), ..Self::null() };
        match &vector.data {
            Data::Int(ints) => Self { ints, ..view },
            Data::Wide(wides) => Self { wides, ..view },
            Data::Float(floats) => Self { floats, ..view },
            Data::Bytes(spans) => Self { spans: spans.view(), ..view },
            Data::Nested(_) => Self::null(),
        }
    }

    #[inline]
    pub(super) fn of_value(value: &'a Value, ty: &'a Type, cache: &'a Cache) -> Self {
        use std::slice::from_ref;
        let view = Self { is_null: false, ty, cache: Some(cache), ..Self::null() };
        match value {
            Value::Int(value) => Self { ints: from_ref(value), ..view },
            Value::Wide(value) => Self { wides: from_ref(value), ..view },
            Value::Float(value) => Self { floats: from_ref(value), ..view },
            Value::Text(text) => Self { spans: SpanView::of_text(text), ..view },
            Value::Raw(bytes) => Self { spans: SpanView::of_bytes(bytes), ..view },
            Value::Null | Value::Nested(_) => Self::null(),
        }
    }

    #[inline(always)]
    fn int(&self, row: usize) -> i64 {
        self.ints[row & self.mask]
    }

    #[inline(always)]
    fn unscaled(&self, row: usize) -> i128 {
        if self.wides.is_empty() { self.int(row).into() } else { self.wides[row & self.mask] }
    }

    #[inline(always)]
    fn valid(&self, row: usize, invalid: i64) -> Result<i64, Fault> {
        let value = self.int(row);
        if value == invalid { Err(Fault::invalid("the date or time is invalid")) } else { Ok(value) }
    }
}

pub type Views<'v, 'a> = std::slice::Iter<'v, View<'a>>;

fn next<'a>(views: &mut Views<'_, 'a>) -> View<'a> {
    views.next().copied().unwrap_or_else(View::null)
}

pub trait Argument {
    /// `Self`, borrowing for `'a`.
    type Value<'a>;
    type Reader<'a>;
    const FORMAL: Option<Formal>;
    fn reader<'a>(views: &mut Views<'_, 'a>, call: Call<'a>) -> Self::Reader<'a>;
    fn get<'a>(reader: &Self::Reader<'a>, row: usize) -> Result<Self::Value<'a>, Fault>;
}

macro_rules! plain_arguments {
    ($($ty:ty as $value:ty, $wanted:ident, |$view:ident, $row:ident| $get:expr;)*) => {$(
        impl Argument for $ty {
            type Value<'a> = $value;
            type Reader<'a> = View<'a>;
            const FORMAL: Option<Formal> = Formal::of(Wanted::$wanted);
            #[inline]
            fn reader<'a>(views: &mut Views<'_, 'a>, _: Call<'a>) -> View<'a> {
                next(views)
            }
            #[inline(always)]
            fn get<'a>($view: &Self::Reader<'a>, $row: usize) -> Result<Self::Value<'a>, Fault> {
                Ok($get)
            }
        }
    )*};
}

plain_arguments! {
    bool as bool, Bool, |view, row| view.int(row) != 0;
    i64 as i64, Int, |view, row| view.int(row);
    u64 as u64, UInt, |view, row| view.unscaled(row) as u64;
    f64 as f64, Float, |view, row| view.floats[row & view.mask];
    &str as &'a str, Text, |view, row| view.spans.text(row);
    Window<'_> as Window<'a>, Text, |view, row| Window::of(&view.spans, row);
    &[u8] as &'a [u8], Raw, |view, row| view.spans.bytes(row);
    Date as Date, Date, |view, row| Date(view.valid(row, INVALID_DATE)? as i32);
    Time as Time, Time, |view, row| Time(view.valid(row, i64::MIN)?);
    Timestamp as Timestamp, Timestamp, |view, row| Timestamp(view.valid(row, i64::MIN)?);
    Decimal as Decimal, Decimal, |view, row| Decimal::new(view.unscaled(row), scale_of(view.ty));
    Declared as Declared, Decimal, |view, row| Declared {
        value: Decimal::get(view, row)?,
        precision: view.ty.exact_digits().map_or(1, |(precision, _)| precision),
    };
}

/// A decimal and the precision of its type.
#[derive(Clone, Copy, Debug)]
pub struct Declared {
    pub value: Decimal,
    pub precision: u8,
}

/// Text that is measured in characters.
#[derive(Clone, Copy, Debug)]
pub struct Chars<'a> {
    pub text: &'a str,
    /// If this is not set, the text may still be ASCII.
    pub is_ascii: bool,
}

impl<'a> Chars<'a> {
    #[inline(always)]
    pub fn count(self) -> usize {
        if self.is_ascii { self.text.len() } else { self.text.chars().count() }
    }

    /// The byte at which character `index` starts, or the length. A negative index counts as zero.
    #[inline(always)]
    pub fn offset(self, index: i64) -> usize {
        let index = index.max(0) as usize;
        if self.is_ascii { index.min(self.text.len()) } else { offset_of(self.text, index) }
    }

    /// At most `count` characters, after skipping `skip`.
    #[inline(always)]
    pub fn slice(self, skip: i64, count: i64) -> &'a str {
        between(self.text, self.offset(skip), self.offset(skip.max(0).saturating_add(count.max(0))))
    }
}

/// `text[start..end]`, or `""` if that is no slice. Unlike indexing, it has no branch that depends on the length.
#[inline(always)]
pub fn between(text: &str, start: usize, end: usize) -> &str {
    let Some(last) = text.len().checked_sub(1) else { return text };
    let is_boundary = |at: usize| (at == text.len()) | (text.as_bytes()[at.min(last)] as i8 >= -0x40);
    if (start <= end) & (end <= text.len()) & is_boundary(start) & is_boundary(end) {
        // SAFETY: the range is in order and in bounds, and neither end is at a continuation byte.
        unsafe { text.get_unchecked(start..end) }
    } else {
        ""
    }
}

fn offset_of(text: &str, index: usize) -> usize {
    text.char_indices().nth(index).map_or(text.len(), |(at, _)| at)
}

impl Argument for Chars<'_> {
    type Value<'a> = Chars<'a>;
    type Reader<'a> = (SpanView<'a>, bool);
    const FORMAL: Option<Formal> = Formal::of(Wanted::Text);
    fn reader<'a>(views: &mut Views<'_, 'a>, _: Call<'a>) -> Self::Reader<'a> {
        let spans = next(views).spans;
        (spans, simd::is_ascii(spans.buffer()))
    }
    #[inline(always)]
    fn get<'a>((spans, all_ascii): &Self::Reader<'a>, row: usize) -> Result<Self::Value<'a>, Fault> {
        let text = spans.text(row);
        Ok(Chars { text, is_ascii: *all_ascii || text.is_ascii() })
    }
}

impl Argument for Call<'_> {
    type Value<'a> = Call<'a>;
    type Reader<'a> = Call<'a>;
    const FORMAL: Option<Formal> = None;
    fn reader<'a>(_: &mut Views<'_, 'a>, call: Call<'a>) -> Call<'a> {
        call
    }
    #[inline(always)]
    fn get<'a>(call: &Self::Reader<'a>, _: usize) -> Result<Self::Value<'a>, Fault> {
        Ok(*call)
    }
}

impl<T: Argument> Argument for Option<T> {
    type Value<'a> = Option<T::Value<'a>>;
    type Reader<'a> = Option<T::Reader<'a>>;
    const FORMAL: Option<Formal> = match T::FORMAL {
        Some(formal) => Some(Formal { optional: true, ..formal }),
        None => None,
    };
    fn reader<'a>(views: &mut Views<'_, 'a>, call: Call<'a>) -> Self::Reader<'a> {
        (views.len() > 0).then(|| T::reader(views, call))
    }
    #[inline(always)]
    fn get<'a>(reader: &Self::Reader<'a>, row: usize) -> Result<Self::Value<'a>, Fault> {
        reader.as_ref().map(|reader| T::get(reader, row)).transpose()
    }
}

/// An argument that the function wants to see even when it is null.
#[derive(Clone, Copy, Debug)]
pub struct Nullable<T>(pub Option<T>);

impl<T: Argument> Argument for Nullable<T> {
    type Value<'a> = Nullable<T::Value<'a>>;
    type Reader<'a> = (View<'a>, T::Reader<'a>);
    const FORMAL: Option<Formal> = match T::FORMAL {
        Some(formal) => Some(Formal { takes_null: true, ..formal }),
        None => None,
    };
    fn reader<'a>(views: &mut Views<'_, 'a>, call: Call<'a>) -> Self::Reader<'a> {
        (next(&mut views.clone()), T::reader(views, call))
    }
    #[inline(always)]
    fn get<'a>((view, reader): &Self::Reader<'a>, row: usize) -> Result<Self::Value<'a>, Fault> {
        let is_null = view.is_null || view.nulls.is_some_and(|nulls| nulls.is_null(row & view.mask));
        Ok(Nullable(if is_null { None } else { Some(T::get(reader, row)?) }))
    }
}

/// Something that is parsed from a text argument: a format, a pattern, an option.
pub trait Prepare: Sized + 'static {
    fn prepare(text: &str, call: Call) -> Result<Self, Fault>;
}

pub struct Prepared<P>(Rc<P>);

impl<P> std::ops::Deref for Prepared<P> {
    type Target = P;
    fn deref(&self) -> &P {
        &self.0
    }
}

fn prepared<P: Prepare>(view: &View, row: usize, call: Call) -> Result<Rc<P>, Fault> {
    let text = view.spans.text(row);
    let cached = view.cache.and_then(|cache| {
        cache.borrow().as_ref().filter(|(last, _)| last == text).and_then(|(_, made)| made.clone().downcast().ok())
    });
    if let Some(made) = cached {
        return Ok(made);
    }
    let made = Rc::new(P::prepare(text, call)?);
    if let Some(cache) = view.cache {
        cache.replace(Some((text.to_owned(), made.clone())));
    }
    Ok(made)
}

impl<P: Prepare> Argument for Prepared<P> {
    type Value<'a> = Self;
    type Reader<'a> = (Option<Rc<P>>, View<'a>, Call<'a>);
    const FORMAL: Option<Formal> = Some(Formal {
        wanted: Wanted::Text,
        optional: false,
        takes_null: false,
        check: Some(|text, call| P::prepare(text, call).map(drop)),
    });
    fn reader<'a>(views: &mut Views<'_, 'a>, call: Call<'a>) -> Self::Reader<'a> {
        let view = next(views);
        ((view.mask == 0).then(|| prepared(&view, 0, call).ok()).flatten(), view, call)
    }
    #[inline(always)]
    fn get<'a>((constant, view, call): &Self::Reader<'a>, row: usize) -> Result<Self::Value<'a>, Fault> {
        constant.clone().map_or_else(|| prepared(view, row, *call), Ok).map(Self)
    }
}

impl Prepare for Rounding {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        Self::named(text).ok_or_else(|| Fault::row("the rounding must be ceil, floor, trunc_zero or round_inf"))
    }
}
