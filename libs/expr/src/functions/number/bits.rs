//! Bits, and numbers in other bases.

use crate::adapter::{Call, Fault, Function, Lanewise, Prepare, Prepared, lanewise, scalar, writer};
use crate::data::Vector;
use crate::functions::support::{classic, constant_text, exact, repeat};

/// Signed integers stay signed, except under DataStage's rules.
macro_rules! bitwise {
    ($operator:tt) => {
        || vec![lanewise(|left: i64, right: i64| left $operator right).when(exact), scalar(|left: u64, right: u64| left $operator right)]
    };
}

pub const FUNCTIONS: &[Function] = &[
    Function::new("BitAnd(left, right)", bitwise!(&))
        .help("The bits that are set in both.")
        .examples(&[("BitAnd(352, 400)", "256")]),
    Function::new("BitOr(left, right)", bitwise!(|))
        .help("The bits that are set in either.")
        .examples(&[("BitOr(352, 400)", "496")]),
    Function::new("BitXOr(left, right)", bitwise!(^))
        .help("The bits that are set in exactly one.")
        .examples(&[("BitXOr(352, 400)", "240")]),
    Function::new("SetBit(number, bits, state)", || {
        vec![
            scalar(|number: i64, bits: Prepared<Bits>, state: i64| bits.set(number as u64, state) as i64)
                .shortcut(set_in_column)
                .when(exact),
            scalar(|number: u64, bits: Prepared<Bits>, state: i64| bits.set(number, state)),
        ]
    })
    .help("Sets the listed bits, or clears them if `state` is 0. The lowest bit is 1.")
    .examples(&[("SetBit(356, '2, 4, 8', 1)", "494")]),
    Function::new("BitCompress(digits)", || vec![scalar(|digits: &str| from_base(digits, 2))])
        .help("The number that binary digits spell.")
        .examples(&[("BitCompress('0101100000')", "352")]),
    Function::new("BitExpand(number)", || {
        let expand = |out: &mut Vec<u8>, number: u64, call: Call| {
            out.extend((classic(call.table()) && number != 0 && number >> 63 == 0).then_some(b'0'));
            to_base::<1>(out, number);
        };
        vec![writer(expand).text()]
    })
    .help("The number's binary digits; under DataStage's rules, after one zero.")
    .examples(&[("BitExpand(352)", "101100000")])
    .datastage_examples(&[("BitExpand(352)", "0101100000")]),
    Function::new("Dtx(number, [width])", || {
        let from_text = |out: &mut Vec<u8>, text: &str, width: Option<i64>| to_hex(out, from_base(text, 10)?, width);
        vec![writer(to_hex).text(), writer(from_text).text()]
    })
    .help("A whole number in hexadecimal, with leading zeros up to `width` digits.")
    .examples(&[("Dtx(12)", "C"), ("Dtx(255, 4)", "00FF")]),
    Function::new("Xtd(digits)", || {
        vec![
            writer(|out: &mut Vec<u8>, digits: &str| from_base(digits, 16).map(|number| to_decimal(out, number)))
                .text(),
        ]
    })
    .help("The number that hexadecimal digits spell, as text.")
    .examples(&[("Xtd('C')", "12")]),
];

#[derive(Clone, Copy)]
struct Bits(u64);

impl Bits {
    #[inline]
    fn set(self, number: u64, state: i64) -> u64 {
        if state == 0 { number & !self.0 } else { number | self.0 }
    }
}

fn set_in_column(arguments: &[Vector], call: Call) -> Option<Vector> {
    let (bits, &[state]) = (Bits::prepare(constant_text(&arguments[1])?, call).ok()?, arguments[2].ints()) else {
        return None;
    };
    (move |number: i64| bits.set(number as u64, state) as i64).over(&arguments[..1])
}

impl Prepare for Bits {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let bit = |place: &str| 1_u64.checked_shl(place.trim().parse::<u32>().ok()?.checked_sub(1)?);
        let bits = text.split(',').try_fold(0, |bits, place| Some(bits | bit(place)?));
        bits.map(Self).ok_or_else(|| Fault::row("the bits must be numbers from 1 to 64, with commas between them"))
    }
}

#[inline]
pub fn from_base(digits: &str, base: u32) -> Result<u64, Fault> {
    u64::from_str_radix(digits.trim_ascii(), base)
        .map_err(|_| Fault::invalid(format!("this is not a whole number in base {base} that fits 64 bits")))
}

#[inline]
fn digit_count<const BITS: u32>(number: u64) -> u32 {
    (number | 1).ilog2() / BITS + 1
}

/// In the base whose digits have `BITS` bits.
#[inline]
pub fn to_base<const BITS: u32>(out: &mut Vec<u8>, number: u64) {
    let digit = |place: u32| b"0123456789ABCDEF"[(number >> (place * BITS)) as usize & ((1 << BITS) - 1)];
    if BITS == 1 {
        // Each byte becomes eight digits at once, and those after the last are dropped.
        let (length, aligned) = (out.len() + digit_count::<1>(number) as usize, number << (number | 1).leading_zeros());
        let spread = |byte: u8| {
            ((u64::from(byte).wrapping_mul(0x8040_2010_0804_0201) >> 7) & 0x0101_0101_0101_0101 | 0x3030_3030_3030_3030)
                .to_le_bytes()
        };
        out.extend_from_slice(aligned.to_be_bytes().map(spread).as_flattened());
        return out.truncate(length);
    }
    out.extend((0..digit_count::<BITS>(number)).rev().map(digit));
}

#[inline]
pub fn to_decimal(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
fn to_hex(out: &mut Vec<u8>, number: u64, width: Option<i64>) -> Result<(), Fault> {
    if let Some(width) = width {
        repeat(out, "0", width.saturating_sub(digit_count::<4>(number).into()))?;
    }
    to_base::<4>(out, number);
    Ok(())
}
