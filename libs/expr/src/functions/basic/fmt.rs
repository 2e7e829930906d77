//! The formats of `Fmt`.

use super::MAX_CODE_BYTES;
use super::cursor::Cursor;
use super::money::{Edit, Mask};
use crate::adapter::{Call, Fault, Prepare, room};
use crate::functions::text::fields::lines;

const TEXT_MARK: char = '\u{FB}';
/// BASIC states a shift relative to its default precision.
const NO_SHIFT: i32 = 4;

pub struct Format {
    width: usize,
    fill: char,
    justification: char,
    edit: Edit,
    mask: Mask,
    is_lenient: bool,
}

impl Format {
    fn parse(text: &str, is_lenient: bool) -> Option<Self> {
        let mut code = Cursor(Some(text).filter(|text| text.len() <= MAX_CODE_BYTES)?);
        let is_justification = |c: char| "LRCTU".contains(c);
        let width = code.number().unwrap_or(0);
        let fill = code.quoted().and_then(|fill| fill.chars().next());
        let fill = fill.or_else(|| code.next_if(|c| !is_justification(c) && !c.is_ascii_digit())).unwrap_or(' ');
        let Some(justification) = code.next_if(is_justification) else {
            let mask = Mask::parse(text).filter(|_| width == 0)?;
            return Some(Self { width, fill: ' ', justification: 'L', edit: Edit::default(), mask, is_lenient });
        };
        let (mut edit, shift) = Edit::parse(&mut code);
        edit.shift = shift.map_or(0, |shift| i32::from(shift) - NO_SHIFT);
        Some(Self { width, fill, justification, edit, mask: Mask::parse(code.0)?, is_lenient })
    }

    pub fn write(&self, out: &mut String, value: &str, measure: fn(char) -> usize) -> Result<(), Fault> {
        let edited = (!self.edit.changes_nothing() && !value.is_empty()).then(|| self.edit.apply(value));
        if edited == Some(None) && !self.is_lenient {
            return Err(Fault::row("the value is not a number"));
        }
        let edited = edited.flatten();
        let masked = self.mask.apply(edited.as_deref().unwrap_or(value), self.justification == 'R', self.is_lenient);
        let masked = masked.ok_or_else(|| Fault::row("the value has more characters than the mask has places"))?;
        if self.width == 0 {
            out.push_str(&masked);
            return Ok(());
        }
        let start = out.len();
        for (index, line) in lines(&masked, self.width, "TU".contains(self.justification), measure).enumerate() {
            let spare = self.width.saturating_sub(line.chars().map(measure).sum());
            let before = match self.justification {
                'R' => spare,
                'C' => spare / 2,
                _ => 0,
            };
            out.extend((index > 0).then_some(TEXT_MARK));
            out.extend(std::iter::repeat_n(self.fill, before));
            out.push_str(line);
            out.extend(std::iter::repeat_n(self.fill, spare - before));
            room(out.len() - start)?;
        }
        Ok(())
    }
}

impl Prepare for Format {
    fn prepare(text: &str, call: Call) -> Result<Self, Fault> {
        Self::parse(text, call.table().bends_values)
            .ok_or_else(|| Fault::row("write the format like 10R2 or L###-####"))
    }
}
