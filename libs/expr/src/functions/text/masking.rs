//! Hiding the characters of a string. The mask is given by its code or, in the `WithChar` functions, as text.

use crate::adapter::{Chars, Fault, Form, Function, writer};

/// Declares a function and its `WithChar` twin.
macro_rules! masks {
    ($($name:literal, $twin:literal, ($($count:literal)?), $form:expr, $help:literal, $example:literal;)*) => {
        &[$(
            Function::new(concat!($name, "(text, ", $("count, ", masks!(@blank $count),)? "[code])"), || vec![$form.coded()])
                .help(concat!($help, " The mask is the character with that code, by default `*`."))
                .examples(&[(concat!($name, "('+1 123-456', ", $($count, ", ",)? "35)"), $example)]),
            Function::new(concat!($twin, "(text, ", $("count, ", masks!(@blank $count),)? "[character])"), || vec![$form.spelled()])
                .help("The same, given the character itself.")
                .examples(&[(concat!($twin, "('+1 123-456', ", $($count, ", ",)? "'#')"), $example)]),
        )*]
    };
    (@blank $unused:literal) => { "" };
}

pub const FUNCTIONS: &[Function] = masks! {
    "MaskData", "MaskDataWithChar", (), Masking(Hides::All, Keeps::Nothing),
        "Masks every character.", "##########";
    "MaskDataKeepFirst", "MaskDataWithCharKeepFirst", (4), Masking(Hides::All, Keeps::First),
        "Masks all but the first `count` characters.", "+1 1######";
    "MaskDataKeepLast", "MaskDataWithCharKeepLast", (4), Masking(Hides::All, Keeps::Last),
        "Masks all but the last `count` characters.", "######-456";
    "MaskDataFormat", "MaskDataFormatWithChar", (), Masking(Hides::Alphanumerics, Keeps::Nothing),
        "Masks letters and digits.", "+# ###-###";
    "MaskDataFormatKeepFirst", "MaskDataFormatWithCharKeepFirst", (4), Masking(Hides::Alphanumerics, Keeps::First),
        "Masks letters and digits after the first `count` characters.", "+1 1##-###";
    "MaskDataFormatKeepLast", "MaskDataFormatWithCharKeepLast", (4), Masking(Hides::Alphanumerics, Keeps::Last),
        "Masks letters and digits before the last `count` characters.", "+# ###-456";
};

#[derive(Clone, Copy, PartialEq)]
enum Hides {
    All,
    Alphanumerics,
}

#[derive(Clone, Copy, PartialEq)]
enum Keeps {
    Nothing,
    First,
    Last,
}

#[derive(Clone, Copy)]
struct Masking(Hides, Keeps);

fn with_code(code: Option<i64>) -> Option<char> {
    code.map_or(Some('*'), |code| char::from_u32(code.try_into().ok()?))
}

fn with_character(text: Option<&str>) -> Option<char> {
    text.map_or(Some('*'), |text| text.chars().next())
}

impl Masking {
    fn coded(self) -> Form {
        let all = move |out: &mut Vec<u8>, text: Chars, code: Option<i64>| self.mask(out, text, 0, with_code(code));
        let some = move |out: &mut Vec<u8>, text: Chars, kept: i64, code: Option<i64>| {
            self.mask(out, text, kept, with_code(code))
        };
        if self.1 == Keeps::Nothing { writer(all) } else { writer(some) }.text().secret()
    }

    fn spelled(self) -> Form {
        let all =
            move |out: &mut Vec<u8>, text: Chars, mask: Option<&str>| self.mask(out, text, 0, with_character(mask));
        let some = move |out: &mut Vec<u8>, text: Chars, kept: i64, mask: Option<&str>| {
            self.mask(out, text, kept, with_character(mask))
        };
        if self.1 == Keeps::Nothing { writer(all) } else { writer(some) }.text().secret()
    }

    fn mask(self, out: &mut Vec<u8>, text: Chars, kept: i64, mask: Option<char>) -> Result<(), Fault> {
        let mask = mask.ok_or_else(|| Fault::row("the mask is not a character"))?;
        let (start, end) = match self.1 {
            Keeps::Last => (0, text.offset((text.count() as i64).saturating_sub(kept))),
            _ => (text.offset(kept), text.text.len()),
        };
        let (hides_all, before) = (self.0 == Hides::All, out.len());
        if text.is_ascii && mask.is_ascii() {
            out.extend_from_slice(text.text.as_bytes());
            for byte in &mut out[before + start..before + end] {
                *byte = if hides_all | byte.is_ascii_alphanumeric() { mask as u8 } else { *byte };
            }
        } else {
            let shown = |(at, c): (usize, char)| {
                if (start..end).contains(&at) && (hides_all || c.is_alphanumeric()) { mask } else { c }
            };
            out.extend_from_slice(text.text.char_indices().map(shown).collect::<String>().as_bytes());
        }
        Ok(())
    }
}
