//! Text together with the bytes that follow it in its buffer.
//!
//! Reading a fixed stride past the end, and masking, avoids the mispredicted branches that short strings cost.

use wide::u8x16;

use super::Decimal;
use crate::data::SpanView;

#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    pub text: &'a str,
    /// Starts with the text.
    ahead: &'a [u8],
}

impl<'a> From<&'a str> for Window<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self { text, ahead: text.as_bytes() }
    }
}

const BLOCK: usize = 64;
/// Beyond this, checking candidates one by one could take quadratic time.
const SHORT_NEEDLE: usize = 32;

#[inline(always)]
fn places_of(byte: u8, block: &[u8; BLOCK]) -> u64 {
    let places = |lane: &[u8; 16]| u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask());
    block.as_chunks().0.iter().enumerate().fold(0, |all, (index, lane)| all | places(lane) << (16 * index))
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn of(spans: &SpanView<'a>, row: usize) -> Self {
        Self { text: spans.text(row), ahead: spans.ahead(row) }
    }

    /// The text from byte `start` on, which is at a character.
    #[inline(always)]
    pub fn after(self, start: usize) -> Self {
        Self { text: &self.text[start..], ahead: &self.ahead[start..] }
    }

    /// The first byte at or after `from` at which `needle` starts.
    #[inline(always)]
    pub fn find(self, needle: &str, from: usize) -> Option<usize> {
        let (text, needle) = (self.text.as_bytes(), needle.as_bytes());
        let last_start = text.len().checked_sub(needle.len())?.checked_sub(from)?;
        let block = |at: usize| self.ahead.get(from + at..)?.first_chunk::<BLOCK>();
        let last = needle.len().wrapping_sub(1);
        if last < SHORT_NEEDLE
            && last_start < BLOCK
            && let (Some(firsts), Some(lasts)) = (block(0), block(last))
        {
            let mut places = places_of(needle[0], firsts) & u64::MAX >> (BLOCK - 1 - last_start);
            if last > 0 {
                places &= places_of(needle[last], lasts);
            }
            while places != 0 {
                let at = from + places.trailing_zeros() as usize;
                if last < 2 || text[at..].starts_with(needle) {
                    return Some(at);
                }
                places &= places - 1;
            }
            return None;
        }
        let found = match *needle {
            [byte] => memchr::memchr(byte, &text[from..]),
            _ => memchr::memmem::find(&text[from..], needle),
        };
        found.map(|at| from + at)
    }

    /// The text and whatever follows it, if there is that much.
    #[inline(always)]
    pub fn block<const N: usize>(self) -> Option<&'a [u8; N]> {
        self.ahead.first_chunk()
    }

    /// Appends the bytes from `start` to `end` of the text.
    #[inline(always)]
    pub fn copy(self, out: &mut Vec<u8>, start: usize, end: usize) {
        match self.ahead[start..].first_chunk::<BLOCK>() {
            Some(block) if end - start <= BLOCK => {
                let length = out.len() + (end - start);
                out.extend_from_slice(block);
                out.truncate(length);
            }
            _ => out.extend_from_slice(&self.text.as_bytes()[start..end]),
        }
    }

    #[inline(always)]
    pub fn copy_all(self, out: &mut Vec<u8>) {
        self.copy(out, 0, self.text.len());
    }

    /// The commonest spelling of a number, `-12.5`, at its own scale. `None` means "ask the general reader".
    #[inline(always)]
    pub fn short_decimal(self) -> Option<Decimal> {
        const fn each(byte: u8) -> u128 {
            u128::from_ne_bytes([byte; 16])
        }
        let (length, block) = (self.text.len(), self.ahead.first_chunk::<16>()?);
        if !(1..=16).contains(&length) {
            return None;
        }
        // A minus becomes a leading zero, and the last character moves to the top byte. Signs are unpredictable.
        let minus = std::hint::black_box(u8::from(block[0] == b'-'));
        let values =
            (u128::from_le_bytes(*block) ^ each(b'0') ^ u128::from(minus * (b'-' ^ b'0'))) << (8 * (16 - length));
        let others = (values | values.wrapping_add(each(0x76))) & each(0x80);
        let point = others >> 7;
        let has_one_point =
            others & others.wrapping_sub(1) == 0 && values & (point * 0xFF) == point * u128::from(b'.' ^ b'0');
        if !has_one_point || length <= usize::from(minus) + usize::from(others != 0) {
            return None;
        }
        let (scale, before) = if others == 0 { (0, 0) } else { (others.leading_zeros() / 8, point - 1) };
        let digits = (values & !(before | (point * 0xFF))) | (values & before) << 8;
        let eight = |digits: u64| {
            let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
            ((pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF).wrapping_mul(10_000 << 32 | 1) >> 32
        };
        let number = (eight(digits as u64) * 100_000_000 + eight((digits >> 64) as u64)) as i64;
        Some(Decimal::new((number * (1 - 2 * i64::from(minus))).into(), scale as u8))
    }
}
