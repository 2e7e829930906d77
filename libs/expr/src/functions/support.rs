//! What several families share.

use std::borrow::Cow;

use tutti_record::RuleTable;
use tutti_record::text::write::Slot;

use crate::adapter::{Call, Fault, room};
use crate::data::Vector;

/// For [`Form::when`](crate::adapter::Form::when): the overloads with the types that DataStage declares.
pub fn classic(rules: &RuleTable) -> bool {
    rules.converts_freely
}

/// For [`Form::when`](crate::adapter::Form::when): the overloads that keep their arguments' types.
pub fn exact(rules: &RuleTable) -> bool {
    !rules.converts_freely
}

/// The job's setting or, as in DataStage and only under its rules, the environment variable.
pub fn engine_setting<'a>(call: Call<'a>, name: &str) -> Option<Cow<'a, str>> {
    let inherited = || classic(call.table()).then(|| std::env::var(name).ok()).flatten();
    call.runtime.setting(name).map(Cow::from).or_else(|| inherited().map(Cow::from))
}

/// Appends what one of `record`'s writers puts in a slot.
#[inline(always)]
pub fn spell(out: &mut Vec<u8>, write: impl FnOnce(&mut Slot) -> usize) {
    let start = out.len();
    out.extend_from_slice(&[0; size_of::<Slot>()]);
    let length = out[start..].first_chunk_mut().map_or(0, write);
    out.truncate(start + length);
}

/// Appends `text` that many times; not at all if `times` is negative.
#[inline]
pub fn repeat(out: &mut Vec<u8>, text: &str, times: i64) -> Result<(), Fault> {
    let times = usize::try_from(times).unwrap_or(0);
    room(text.len().saturating_mul(times))?;
    match text.as_bytes() {
        [] => {}
        &[byte] if times <= 16 => {
            let length = out.len() + times;
            out.extend_from_slice(&[byte; 16]);
            out.truncate(length);
        }
        &[byte] => out.resize(out.len() + times, byte),
        bytes => (0..times).for_each(|_| out.extend_from_slice(bytes)),
    }
    Ok(())
}

/// The first character of `text`, as text.
#[inline]
pub fn first_character(text: &str) -> &str {
    &text[..text.chars().next().map_or(0, char::len_utf8)]
}

/// Appends what `map` gives for each byte, where it also gives `true`. No branch depends on that.
#[inline(always)]
pub fn keep_bytes(out: &mut Vec<u8>, bytes: &[u8], mut map: impl FnMut(u8) -> (u8, bool)) {
    let start = out.len();
    out.extend_from_slice(bytes);
    let (room, mut length) = (&mut out[start..], 0);
    for &byte in bytes {
        let (byte, is_kept) = map(byte);
        room[length] = byte;
        length += usize::from(is_kept);
    }
    out.truncate(start + length);
}

/// The text of an argument that is the same in every row.
pub fn constant_text(argument: &Vector) -> Option<&str> {
    argument.spans().ok().filter(|spans| spans.len() == 1).map(|spans| spans.view().text(0))
}
