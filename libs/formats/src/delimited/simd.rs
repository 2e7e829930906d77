//! Finds a dialect's special bytes 64 at a time, with the widest instructions that this machine has.

use super::Dialect;

/// One bit for each byte of a 64-byte word; the first byte is the lowest bit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Masks {
    pub delimiters: u64,
    pub quotes: u64,
    pub line_feeds: u64,
    pub returns: u64,
}

/// A computation over the words of some text. It is compiled once for each instruction set.
pub(super) trait Pass {
    /// Takes the word at `base`, and says whether to go on.
    fn word(&mut self, simd: impl Simd, base: usize, masks: Masks) -> bool;
}

pub(super) trait Simd: Copy {
    fn equal(self, word: &[u8; 64], byte: u8) -> u64;

    /// Each bit becomes the parity of itself and all lower bits.
    #[inline(always)]
    fn running_parity(self, bits: u64) -> u64 {
        [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ (bits << shift))
    }

    /// Writes `base` plus the position of each set bit, and perhaps rubbish after them.
    #[inline(always)]
    fn positions(self, mut bits: u64, base: u32, out: &mut [u32; 64]) {
        for group in out.chunks_exact_mut(8) {
            for position in group {
                *position = base.wrapping_add(bits.trailing_zeros());
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
}

impl Level {
    /// The levels that this machine has, the best first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wide = [x86::Avx512::detect().map(Self::Avx512), x86::Avx2::detect().map(Self::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let wide: [Option<Self>; 0] = [];
        wide.into_iter().flatten().chain([Self::Portable])
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub(super) fn run<P: Pass>(self, text: &[u8], dialect: &Dialect, pass: P) -> P {
        match self {
            Self::Portable => each_word(Portable, text, dialect, pass),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => simd.run(text, dialect, pass),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => simd.run(text, dialect, pass),
        }
    }
}

#[inline(always)]
fn each_word<P: Pass>(simd: impl Simd, text: &[u8], dialect: &Dialect, pass: P) -> P {
    // A local copy lets the compiler keep the pass's state in registers.
    let mut pass = pass;
    let (words, rest) = text.as_chunks();
    // Special bytes are ASCII, so this filler matches none of them.
    let mut last = [0xFF; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (delimiter, quote) = (dialect.delimiter, dialect.quote.unwrap_or_default());
    let quoting = if dialect.quote.is_some() { u64::MAX } else { 0 };
    for index in 0..text.len().div_ceil(64) {
        let word = words.get(index).unwrap_or(&last);
        let masks = Masks {
            delimiters: simd.equal(word, delimiter),
            quotes: simd.equal(word, quote) & quoting,
            line_feeds: simd.equal(word, b'\n'),
            returns: simd.equal(word, b'\r'),
        };
        if !pass.word(simd, index * 64, masks) {
            break;
        }
    }
    pass
}

/// SSE2 on x86-64 and NEON on Arm, which every such machine has.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Simd for Portable {
    #[inline(always)]
    fn equal(self, word: &[u8; 64], byte: u8) -> u64 {
        let lane =
            |lane: &[u8; 16]| u64::from(wide::u8x16::from_array(*lane).simd_eq(wide::u8x16::splat(byte)).to_bitmask());
        word.as_chunks().0.iter().rev().fold(0, |bits, next| bits << 16 | lane(next))
    }
}

/// A value of either type can come only from its `detect`, and so proves that the machine has its instructions.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Dialect, Pass, Simd, each_word};

    #[derive(Clone, Copy, Debug)]
    pub struct Avx2(());

    #[derive(Clone, Copy, Debug)]
    pub struct Avx512(Avx2);

    impl Avx2 {
        pub(super) fn detect() -> Option<Self> {
            let bit_tricks = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
            let counting = is_x86_feature_detected!("popcnt") && is_x86_feature_detected!("pclmulqdq");
            (is_x86_feature_detected!("avx2") && bit_tricks && counting).then_some(Self(()))
        }

        pub(super) fn run<P: Pass>(self, text: &[u8], dialect: &Dialect, pass: P) -> P {
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,pclmulqdq")]
            fn compiled<P: Pass>(simd: Avx2, text: &[u8], dialect: &Dialect, pass: P) -> P {
                each_word(simd, text, dialect, pass)
            }
            // SAFETY: `self` proves these features.
            unsafe { compiled(self, text, dialect, pass) }
        }
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn equal(self, word: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX2, and the two unaligned loads cover exactly `word`.
            let [low, high] = unsafe {
                let (halves, byte) = (word.as_ptr().cast::<__m256i>(), _mm256_set1_epi8(byte as i8));
                [
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves), byte)),
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves.add(1)), byte)),
                ]
            };
            u64::from(low as u32) | u64::from(high as u32) << 32
        }

        #[inline(always)]
        fn running_parity(self, bits: u64) -> u64 {
            // SAFETY: `self` proves PCLMULQDQ.
            unsafe {
                _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1), 0)) as u64
            }
        }
    }

    impl Avx512 {
        pub(super) fn detect() -> Option<Self> {
            let bytes = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2");
            Avx2::detect().filter(|_| is_x86_feature_detected!("avx512f") && bytes).map(Self)
        }

        pub(super) fn run<P: Pass>(self, text: &[u8], dialect: &Dialect, pass: P) -> P {
            #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,bmi1,bmi2,popcnt,pclmulqdq")]
            fn compiled<P: Pass>(simd: Avx512, text: &[u8], dialect: &Dialect, pass: P) -> P {
                each_word(simd, text, dialect, pass)
            }
            // SAFETY: `self` proves these features.
            unsafe { compiled(self, text, dialect, pass) }
        }
    }

    const COUNTING: [u8; 64] = {
        let (mut bytes, mut index) = ([0; 64], 0);
        while index < 64 {
            bytes[index] = index as u8;
            index += 1;
        }
        bytes
    };

    impl Simd for Avx512 {
        #[inline(always)]
        fn equal(self, word: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX-512BW, and the unaligned load covers exactly `word`.
            unsafe { _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(word.as_ptr().cast()), _mm512_set1_epi8(byte as i8)) }
        }

        #[inline(always)]
        fn running_parity(self, bits: u64) -> u64 {
            self.0.running_parity(bits)
        }

        #[inline(always)]
        fn positions(self, bits: u64, base: u32, out: &mut [u32; 64]) {
            // SAFETY: `self` proves AVX-512F and VBMI2. The load covers exactly `COUNTING`, and each of the at most
            // four stores covers its own 16 elements of `out`.
            unsafe {
                let mut packed = _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(COUNTING.as_ptr().cast()));
                for (group, out) in (1..).zip(out.as_chunks_mut::<16>().0) {
                    let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
                    _mm512_storeu_si512(
                        out.as_mut_ptr().cast(),
                        _mm512_add_epi32(widened, _mm512_set1_epi32(base as i32)),
                    );
                    if bits.count_ones() <= 16 * group {
                        break;
                    }
                    packed = _mm512_alignr_epi32(packed, packed, 4);
                }
            }
        }
    }
}
