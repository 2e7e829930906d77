//! Doubling the quotes of a value, and making them single again. Quotes can be so close together that a call to search
//! for each, and another to copy up to it, would cost far more than the few bytes between them.

use std::ops::Range;

use super::simd::{Portable, Simd};

const WORD: usize = 64;

/// `text[span]` inside quotes.
pub(super) fn push_quoted(out: &mut Vec<u8>, text: &[u8], span: Range<usize>, quote: u8) {
    out.push(quote);
    push_runs::<0>(out, text, span, quote);
    out.push(quote);
}

/// `text[span]`, which lay between the quotes of a field, with doubled quotes made single.
pub(super) fn push_undoubled(out: &mut Vec<u8>, text: &[u8], span: Range<usize>, quote: u8) {
    push_runs::<2>(out, text, span, quote);
}

/// A run ends just after a quote, and the next starts `STEP` bytes after that quote.
#[inline(always)]
fn push_runs<const STEP: usize>(out: &mut Vec<u8>, text: &[u8], span: Range<usize>, quote: u8) {
    let mut from = span.start;
    while from < span.end {
        let (base, end) = (from, span.end.min(from + WORD));
        let mut quotes = quotes_in_word(&text[base..], quote) & u64::MAX >> (WORD - (end - base));
        while quotes != 0 {
            let place = quotes.trailing_zeros() as usize;
            push_short(out, &text[from..], base + place + 1 - from);
            from = base + place + STEP;
            quotes &= u64::MAX << STEP.max(1) << place;
        }
        if from < end {
            push_short(out, &text[from..], end - from);
            from = end;
        }
    }
}

#[inline(always)]
fn quotes_in_word(ahead: &[u8], quote: u8) -> u64 {
    match ahead.first_chunk() {
        Some(word) => Portable.equal(word, quote),
        None => ahead.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte == quote)),
    }
}

/// Copies a whole word where there is one, since a fixed length needs no call.
#[inline(always)]
fn push_short(out: &mut Vec<u8>, ahead: &[u8], count: usize) {
    let length = out.len() + count;
    match ahead.first_chunk::<WORD>() {
        Some(word) => out.extend_from_slice(word),
        None => out.extend(ahead.iter().take(count)),
    }
    out.truncate(length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_doubled_and_made_single_wherever_they_fall() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (length, rarity) = (random.usize(..300), random.usize(1..100));
            let mut character = || if random.usize(..rarity) == 0 { '"' } else { random.alphabetic() };
            let text: String = (0..length).map(|_| character()).collect();
            let start = random.usize(..=length);
            let span = start..random.usize(start..=length);
            let (value, mut quoted, mut single) = (&text[span.clone()], b"a,".to_vec(), b"b".to_vec());
            push_quoted(&mut quoted, text.as_bytes(), span, b'"');
            assert_eq!(quoted, format!("a,\"{}\"", value.replace('"', "\"\"")).as_bytes());
            let inner = 3..quoted.len() - 1;
            quoted.extend(text.bytes().take(random.usize(..100)));
            push_undoubled(&mut single, &quoted, inner, b'"');
            assert_eq!(single, format!("b{value}").as_bytes());
        }
    }
}
