//! Loops that the compiler vectorises, compiled once for each width of register and chosen at run time.

use arrow_buffer::BooleanBuffer;

/// Appends as many values as there is capacity for. Zeroing the room first would cost as much as most loops do.
#[inline(always)]
fn fill<I: Iterator, T>(out: &mut Vec<T>, inputs: I, map: impl Fn(I::Item) -> (T, bool)) -> bool {
    let (mut length, mut all_good) = (out.len(), true);
    for (slot, input) in out.spare_capacity_mut().iter_mut().zip(inputs) {
        let (value, is_good) = map(input);
        slot.write(value);
        length += 1;
        all_good &= is_good;
    }
    // SAFETY: one slot of the spare capacity was written, in order, for each step of `length`.
    unsafe { out.set_len(length) };
    all_good
}

#[inline(always)]
fn fill_widest<I: Iterator, T>(out: &mut Vec<T>, inputs: I, map: impl Fn(I::Item) -> (T, bool)) -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<I: Iterator, T>(out: &mut Vec<T>, inputs: I, map: impl Fn(I::Item) -> (T, bool)) -> bool {
            fill(out, inputs, map)
        }
        #[target_feature(enable = "avx2")]
        fn avx2<I: Iterator, T>(out: &mut Vec<T>, inputs: I, map: impl Fn(I::Item) -> (T, bool)) -> bool {
            fill(out, inputs, map)
        }
        if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
            // SAFETY: the processor has these features.
            return unsafe { avx512(out, inputs, map) };
        } else if has!("avx2") {
            // SAFETY: the processor has this feature.
            return unsafe { avx2(out, inputs, map) };
        }
    }
    fill(out, inputs, map)
}

/// The values, if every one is good. Nothing branches on that, so `values` should not either.
#[inline]
pub fn collect_if<T>(values: impl ExactSizeIterator<Item = (T, bool)>) -> Option<Vec<T>> {
    map_if(values, |value| value)
}

/// The same for a long function, which would not be inlined as a part of the iterator.
#[inline]
pub fn map_if<I: ExactSizeIterator, T>(inputs: I, map: impl Fn(I::Item) -> (T, bool)) -> Option<Vec<T>> {
    let mut out = Vec::with_capacity(inputs.len());
    fill_widest(&mut out, inputs, map).then_some(out)
}

#[inline]
pub fn collect<T>(values: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    collect_if(values.map(|value| (value, true))).unwrap_or_default()
}

pub fn is_ascii(bytes: &[u8]) -> bool {
    // From the end, which is what its writer has left in the nearest cache.
    let (rest, blocks) = bytes.as_rchunks::<2048>();
    let each = blocks.iter().rev().map(|block| ((), block.iter().fold(0, |all, byte| all | byte).is_ascii()));
    rest.is_ascii() && (blocks.is_empty() || collect_if(each).is_some())
}

/// One bit for each value: whether it is not zero.
pub fn pack(values: &[i64]) -> BooleanBuffer {
    // Eight flags, each in the low bit of a byte, multiply into the top byte.
    let gather = |flags: [u8; 8]| (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let mut flags = Vec::with_capacity(values.len() + 8);
    fill_widest(&mut flags, values.iter(), |&value| (u8::from(value != 0), true));
    flags.resize(values.len().next_multiple_of(8), 0);
    BooleanBuffer::new(collect(flags.as_chunks().0.iter().copied().map(gather)).into(), 0, values.len())
}

/// 1 for each bit that equals `wanted`, and otherwise 0.
pub fn unpack(bits: &BooleanBuffer, wanted: bool) -> Vec<i64> {
    let spread = |&byte: &u8| {
        let own_bit = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        ((own_bit + 0x7F7F_7F7F_7F7F_7F7F) & 0x8080_8080_8080_8080).to_le_bytes()
    };
    let flags = collect(bits.sliced()[..bits.len().div_ceil(8)].iter().map(spread));
    collect(flags.as_flattened()[..bits.len()].iter().map(move |&flag| i64::from((flag != 0) == wanted)))
}

/// Adding this to a float below 2^51 rounds it to a whole number, which lands in the low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// Whether the functions below are exact for it.
#[inline(always)]
pub fn is_small(number: i64) -> bool {
    number.unsigned_abs() < 1 << 48
}

/// `number as f64`, for a small number. Unlike the cast, this and the next vectorise on any processor.
#[inline(always)]
pub fn to_float(number: i64) -> f64 {
    f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(number)) - ROUNDER
}

/// The nearest whole number, if it is small.
#[inline(always)]
pub fn nearest(number: f64) -> i64 {
    (number + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
}

/// `dividend.div_euclid(divisor)`, for a small dividend and a small, positive divisor.
#[inline(always)]
pub fn floor_div(dividend: i64, divisor: i64) -> i64 {
    // The half keeps the quotient further from a whole number than the rounding errors can move it.
    nearest((to_float(dividend) + 0.5) * (1.0 / to_float(divisor)) - 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectorised_loops_give_what_plain_ones_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..300 {
            let values: Vec<i64> = (0..length).map(|_| random.i64(-1..2) << random.u32(..63)).collect();
            let bad = random.usize(..=2 * length);
            let mapped = map_if(values.iter().enumerate(), |(at, value)| (value / 2, at != bad));
            assert_eq!(mapped, (bad >= length).then(|| values.iter().map(|value| value / 2).collect()));
            let bits = pack(&values);
            assert!(bits.iter().eq(values.iter().map(|&value| value != 0)));
            assert!(unpack(&bits, false).into_iter().eq(values.iter().map(|&value| i64::from(value == 0))));
            let mut short = Vec::with_capacity(length / 2);
            fill_widest(&mut short, values.iter(), |&value| (value, true));
            assert_eq!(short, values[..short.capacity().min(length)]);
        }
    }
}
