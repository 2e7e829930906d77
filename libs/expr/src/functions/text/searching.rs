//! Finding, counting and replacing parts of strings.

use std::collections::HashMap;

use crate::adapter::{Call, Chars, Fault, Function, Prepare, Prepared, Window, room, scalar, writer};
use crate::data::Vector;
use crate::functions::support::{constant_text, keep_bytes};

pub const FUNCTIONS: &[Function] = &[
    Function::new("Contains(text, part)", || vec![scalar(|text: Window, part: &str| text.find(part, 0).is_some())])
        .help("Whether the part occurs in the text.")
        .examples(&[("Contains('otter', 'tt')", "true")]),
    Function::new("StartsWith(text, part)", || {
        vec![scalar(|text: &str, part: &str| text.as_bytes().get(..part.len()).is_some_and(|start| same(start, part)))]
    })
    .help("Whether the text starts with the part.")
    .examples(&[("StartsWith('racecar', 'race')", "true")]),
    Function::new("EndsWith(text, part)", || {
        vec![scalar(|text: &str, part: &str| {
            text.as_bytes().get(text.len().wrapping_sub(part.len())..).is_some_and(|end| same(end, part))
        })]
    })
    .help("Whether the text ends with the part.")
    .examples(&[("EndsWith('frog', 'toad')", "false")]),
    Function::new("Index(text, part, [occurrence])", || vec![scalar(position::<1>).shortcut(first_positions::<1>)])
        .aliases(&["IndexOfSubstring1", "OffsetOfSubstring1"])
        .help(
            "Where that occurrence of the part starts, counted from 1, or 0 if there is none. Occurrences may overlap.",
        )
        .examples(&[("Index('India', 'nd', 1)", "2"), ("Index('banana', 'ana', 2)", "4")]),
    Function::new("IndexOfSubstring(text, part, [occurrence])", || {
        vec![scalar(position::<0>).shortcut(first_positions::<0>)]
    })
    .aliases(&["OffsetOfSubstring"])
    .help("The same counted from 0, or -1.")
    .examples(&[("IndexOfSubstring('India', 'nd', 1)", "1")]),
    Function::new("Count(text, part, [apart])", || vec![scalar(count)])
        .help("How often the part occurs. Occurrences may overlap unless `apart` is given and not 0.")
        .examples(&[("Count('TTTT', 'TT')", "3"), ("Count('TTTT', 'TT', 1)", "2")]),
    Function::new("Change(text, old, new, [count], [first])", || vec![writer(change).text()])
        .aliases(&["FindReplace"])
        .help(
            "Replaces every occurrence of `old`, or `count` of them from the `first`. An empty `old` changes nothing.",
        )
        .examples(&[("Change('A-B-C', '-', ', ')", "A, B, C"), ("Change('a.b.c.d', '.', '-', 1, 2)", "a.b-c.d")]),
    Function::new("Ereplace(text, old, new, [count], [first])", || {
        let replace =
            |out: &mut Vec<u8>, text: Window, old: &str, new: Window, count: Option<i64>, first: Option<i64>| {
                if old.is_empty() {
                    new.copy_all(out);
                }
                change(out, text, old, new, count, first)
            };
        vec![writer(replace).text()]
    })
    .aliases(&["EEReplace", "EEEReplace"])
    .help("The same, but an empty `old` puts `new` in front.")
    .examples(&[("Ereplace('ABC', '', 'ZZZ')", "ZZZABC")]),
    Function::new("SubstituteString(text, old, new, occurrence, from_end, [unused])", || {
        vec![writer(substitute).text()]
    })
    .help("Replaces one occurrence, counted from the end unless `from_end` is 0; or all, if `occurrence` is 0.")
    .examples(&[("SubstituteString('a.b.c', '.', '-', 1, 1)", "a.b-c")]),
    Function::new("Convert(from, to, text)", || vec![writer(convert).text()])
        .help("Replaces each character of `from` with the one at its place in `to`, or removes it if `to` is shorter.")
        .examples(&[
            ("Convert('TI', 'XY', 'NOW IS THE TIME')", "NOW YS XHE XYME"),
            ("Convert('0123456789', '', 'C343LEAR')", "CLEAR"),
        ]),
];

/// Most strings differ in their first byte, which spares the call to compare them.
#[inline]
fn same(bytes: &[u8], part: &str) -> bool {
    bytes.first() == part.as_bytes().first() && bytes == part.as_bytes()
}

/// Where `part` occurs without overlapping. An empty one does not occur.
#[inline(always)]
pub fn apart(text: Window, part: &str) -> impl Iterator<Item = usize> {
    let mut from = if part.is_empty() { usize::MAX } else { 0 };
    std::iter::from_fn(
        #[inline(always)]
        move || text.find(part, from).inspect(|at| from = at + part.len()),
    )
}

/// Where `part` occurs. An empty one does not occur.
#[inline]
fn overlapping(text: Window, part: &str) -> impl Iterator<Item = usize> {
    let mut period = usize::MAX;
    let next = move |&last: &usize| {
        // Where the part repeats itself, only the new bytes need comparing, which keeps the time linear.
        let (bytes, end) = (part.as_bytes(), last + part.len());
        let repeats =
            period <= bytes.len() / 2 && text.text.as_bytes()[end..].starts_with(&bytes[bytes.len() - period..]);
        if repeats { Some(last + period) } else { text.find(part, last + 1).inspect(|at| period = at - last) }
    };
    std::iter::successors(apart(text, part).next(), next)
}

#[inline]
pub fn count_apart(text: Window, part: &str) -> usize {
    match *part.as_bytes() {
        [wanted] => text.text.bytes().filter(|&byte| byte == wanted).count(),
        _ => apart(text, part).count(),
    }
}

#[inline]
fn position<const FIRST: i32>(text: Window, part: &str, occurrence: Option<i64>) -> i32 {
    let found = match occurrence.unwrap_or(1) {
        1 => text.find(part, 0),
        ..1 => None,
        occurrence => overlapping(text, part).nth(occurrence as usize - 1),
    };
    FIRST + found.map_or(-1, |at| text.text[..at].chars().count() as i32)
}

/// In ASCII, the place of a byte is that of its character.
fn first_positions<const FIRST: i64>(arguments: &[Vector], _: Call) -> Option<Vector> {
    let (spans, part) = (arguments[0].spans().ok()?, constant_text(&arguments[1])?);
    let is_first = arguments.get(2).is_none_or(|occurrence| occurrence.ints() == [1]);
    let view = (is_first && spans.is_ascii()).then(|| spans.view())?;
    let position = |row| FIRST + Window::of(&view, row).find(part, 0).map_or(-1, |at| at as i64);
    Some((0..spans.len()).map(position).collect::<Vec<_>>().into())
}

#[inline]
fn count(text: Window, part: &str, apart: Option<i64>) -> i32 {
    (match part.len() {
        0 => text.text.chars().count(),
        length if length == 1 || apart.unwrap_or(0) != 0 => count_apart(text, part),
        _ => overlapping(text, part).count(),
    }) as i32
}

/// Replaces the `length` bytes at each of `places`.
#[inline(always)]
fn replace(
    out: &mut Vec<u8>,
    text: Window,
    places: impl Iterator<Item = usize>,
    length: usize,
    new: Window,
) -> Result<(), Fault> {
    let (before, mut start) = (out.len(), 0);
    for at in places {
        text.copy(out, start, at);
        new.copy_all(out);
        room(out.len() - before)?;
        start = at + length;
    }
    text.copy(out, start, text.text.len());
    Ok(())
}

#[inline]
fn change(
    out: &mut Vec<u8>,
    text: Window,
    old: &str,
    new: Window,
    count: Option<i64>,
    first: Option<i64>,
) -> Result<(), Fault> {
    let Some(count) = count else { return replace(out, text, apart(text, old), old.len(), new) };
    let count = if count > 0 { count as usize } else { usize::MAX };
    let skipped = first.map_or(0, |first| first.max(1) as usize - 1);
    replace(out, text, apart(text, old).skip(skipped).take(count), old.len(), new)
}

fn substitute(
    out: &mut Vec<u8>,
    text: Window,
    old: &str,
    new: Window,
    occurrence: i64,
    from_end: i64,
    _: Option<i64>,
) -> Result<(), Fault> {
    let index = match occurrence {
        ..1 => return change(out, text, old, new, None, None),
        _ if from_end == 0 => Some(occurrence as usize - 1),
        _ => count_apart(text, old).checked_sub(occurrence as usize),
    };
    replace(out, text, index.and_then(|index| apart(text, old).nth(index)).into_iter(), old.len(), new)
}

/// A list of characters, and the first place of each in it.
struct Places {
    ascii: [u32; 128],
    others: HashMap<char, u32>,
}

const ABSENT: u32 = u32::MAX;

impl Prepare for Places {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let mut places = Self { ascii: [ABSENT; 128], others: HashMap::new() };
        for (place, c) in (0..).zip(text.chars()) {
            let first = places.ascii.get_mut(c as usize).unwrap_or_else(|| places.others.entry(c).or_insert(ABSENT));
            *first = place.min(*first);
        }
        Ok(places)
    }
}

#[inline]
fn convert(out: &mut Vec<u8>, from: Prepared<Places>, to: Chars, text: Chars) {
    if text.is_ascii && to.is_ascii {
        let (places, to) = (&from.ascii, to.text.as_bytes());
        return keep_bytes(out, text.text.as_bytes(), |byte| {
            let place = places[usize::from(byte & 0x7F)];
            let partner = to.get(place as usize);
            (*partner.unwrap_or(&byte), (place == ABSENT) | partner.is_some())
        });
    }
    let to: Vec<char> = to.text.chars().collect();
    let partner = |c: char| match from.ascii.get(c as usize).or_else(|| from.others.get(&c)) {
        None | Some(&ABSENT) => Some(c),
        Some(&place) => to.get(place as usize).copied(),
    };
    out.extend_from_slice(text.text.chars().filter_map(partner).collect::<String>().as_bytes());
}
