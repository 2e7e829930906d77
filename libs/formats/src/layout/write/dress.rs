//! One value as all the bytes of its field but the delimiter.

use tutti_record::{Length, Type};

use crate::layout::field::{Delimiter, Field, Measure};
use crate::layout::framing::find;
use crate::layout::{Charset, Framing, Layout, Notes};

/// Why a value cannot be written, and what to do about it.
pub type Fault = (&'static str, &'static str);

pub const NULL: Fault =
    ("cannot be held by its field", "declare the column nullable and give it a `null_field`, or replace the nulls");
const TOO_LONG: Fault = ("is too long for its field", "widen the field, or shorten the value");

pub fn breaks_line(layout: &Layout, bytes: &[u8]) -> bool {
    matches!(&layout.framing, Framing::Delimited(ending) if find(bytes, ending).is_some())
}

pub struct Dresser<'a> {
    field: &'a Field,
    layout: &'a Layout,
    pub notes: Notes,
}

fn characters(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|&&byte| byte as i8 >= -64).count() }
}

/// The first `count` characters of UTF-8, or bytes of a raw value.
fn first(text: &[u8], count: usize, is_raw: bool) -> &[u8] {
    &text[..(0..text.len()).filter(|&at| is_raw || text[at] as i8 >= -64).nth(count).unwrap_or(text.len())]
}

impl<'a> Dresser<'a> {
    pub fn new(field: &'a Field, layout: &'a Layout) -> Self {
        Self { field, layout, notes: Notes::default() }
    }

    pub fn null(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let Field { nulls, padding, measure, .. } = self.field;
        let text = nulls.texts.first().map_or(&[][..], |text| text);
        let [length, bytes] = nulls.length.unwrap_or([text.len(), self.field.width().unwrap_or(text.len())]);
        if matches!(measure, Measure::Prefix(prefix) if !prefix.write(length, out)) {
            return Err(NULL);
        }
        let is_blank = nulls.blanks && !self.field.charset.is_utf16() || padding.ascii.is_ascii_digit();
        let pad = if is_blank { std::slice::from_ref(&padding.blank) } else { &padding.bytes };
        out.extend(text.iter().chain(pad.iter().cycle()).take(bytes));
        Ok(())
    }

    /// Loses nothing but blanks, unless the field cuts.
    #[cold]
    fn cut(&mut self, value: &[u8], kept: usize) -> Result<(), Fault> {
        let is_padding = |byte: &u8| *byte == b' ' || self.layout.bends && *byte == 0;
        match value[kept..].iter().all(is_padding) && !matches!(self.field.ty, Type::Raw(_)) {
            _ if !self.field.is_string() => Err(TOO_LONG),
            true if self.field.width().is_some() || self.field.cuts => Ok(()),
            _ if self.field.cuts => {
                self.notes.add(&self.field.name, "cut", value);
                Ok(())
            }
            _ => Err(TOO_LONG),
        }
    }

    #[inline(always)]
    pub fn value(&mut self, mut value: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let (field, is_raw) = (self.field, matches!(self.field.ty, Type::Raw(_)));
        let charset = if field.is_binary() { Charset::Utf8 } else { field.charset };
        if let Type::String(Length::Max(most) | Length::Fixed(most))
        | Type::Raw(Length::Max(most) | Length::Fixed(most)) = field.ty
            && value.len() > most as usize
        {
            let kept = first(value, most as usize, is_raw);
            (kept.len() < value.len()).then(|| self.cut(value, kept.len())).transpose()?;
            value = kept;
        }
        out.extend(field.quote.map(|[opening, _]| opening));
        let (start, in_characters) = (out.len(), self.layout.counts_characters);
        if !charset.encode(value, out) {
            if !self.layout.bends {
                return Err((
                    "has a character that the encoding lacks",
                    "choose another `encoding`, or replace the character",
                ));
            }
            self.notes.add(&field.name, "given `?` for characters that the encoding lacks", value);
        }
        let size = |bytes: &[u8]| if in_characters { characters(bytes) } else { bytes.len() };
        if let Some(most) =
            field.width().or(field.max_width).filter(|most| out.len() - start > *most && size(&out[start..]) > *most)
        {
            let mut kept = first(value, most, is_raw);
            loop {
                out.truncate(start);
                charset.encode(kept, out);
                match size(&out[start..]).saturating_sub(most) {
                    0 => break,
                    excess => kept = first(kept, characters(kept).saturating_sub(excess.div_ceil(4)), is_raw),
                }
            }
            self.cut(value, kept.len())?;
        }
        if !self.layout.bends {
            self.check(value, &out[start..])?;
        }
        if let (Type::String(Length::Fixed(length)), true) = (&field.ty, self.layout.bends || field.width().is_none()) {
            let missing = (*length as usize).saturating_sub(characters(value));
            let room = field.width().map_or(missing, |width| width.saturating_sub(out.len() - start));
            (0..missing.min(room))
                .for_each(|_| _ = charset.encode(field.padding.of_type.encode_utf8(&mut [0; 4]).as_bytes(), out));
        }
        match field.measure {
            Measure::Width(width) => self.pad(value, start, width.saturating_sub(size(&out[start..])), out),
            Measure::Prefix(prefix) if prefix.write(out.len() - start, out) => out[start..].rotate_right(prefix.bytes),
            Measure::Prefix(_) => return Err(TOO_LONG),
            _ => {}
        }
        out.extend(field.quote.map(|[_, closing]| closing));
        Ok(())
    }

    #[inline(always)]
    fn pad(&self, value: &[u8], start: usize, missing: usize, out: &mut Vec<u8>) {
        let (padding, end) = (&self.field.padding, out.len());
        match padding.bytes[..] {
            [pad] => out.resize(end + missing, pad),
            _ if self.layout.counts_characters => out.extend(padding.bytes.repeat(missing)),
            _ => out.extend(padding.bytes.iter().cycle().take(missing)),
        }
        if padding.on_left && missing > 0 {
            let sign = usize::from(padding.ascii == b'0' && !self.field.is_string() && value.starts_with(b"-"));
            out[start + sign..].rotate_left(end - start - sign);
        }
    }

    /// Refuses what would read back as something else. `bytes` is `value` in the field's charset.
    #[inline(always)]
    fn check(&self, value: &[u8], bytes: &[u8]) -> Result<(), Fault> {
        let Field { nulls, padding, quote, after_quote, measure, delimiter, charset, .. } = self.field;
        if breaks_line(self.layout, bytes) || self.layout.tidies_lines && bytes.ends_with(b"\r") {
            return Err((
                "holds the end of a record",
                "replace it, or choose a `record_format` that needs no delimiter",
            ));
        }
        let is_null_length = nulls.length.is_some_and(|[length, _]| length == bytes.len());
        if is_null_length || !nulls.only_bare && nulls.texts.iter().any(|null| null == bytes && !null.is_empty()) {
            return Err(("is what stands for null", "choose another `null_field` or `null_length`"));
        }
        let edge = if padding.on_left { value.first() } else { value.last() };
        if padding.is_trimmed && padding.ascii != b' ' && edge == Some(&padding.ascii) {
            return Err(("could not be told from its padding", "choose another `padchar`"));
        }
        let ends_early = match quote {
            Some([_, closing]) => {
                memchr::memchr_iter(*closing, bytes).any(|at| bytes[at + 1..].starts_with(after_quote))
            }
            None if *measure != Measure::Delimited => false,
            None if *delimiter == Delimiter::Blanks => bytes.is_empty() || bytes.iter().any(u8::is_ascii_whitespace),
            None => {
                // The value's last bytes may also begin a long delimiter, which its own then completes.
                let mark = delimiter.written();
                let overlaps = |own: usize| bytes.ends_with(&mark[..own]) && mark.starts_with(&mark[own..]);
                charset.find(bytes, mark).is_some()
                    || (1..mark.len()).any(overlaps)
                    || *after_quote != b" " && charset.find(bytes, after_quote).is_some()
            }
        };
        if ends_early { Err(("holds its field's delimiter", "choose another `delim` or `quote`")) } else { Ok(()) }
    }
}
