//! The values that this process must not show. Text is masked where it leaves the process, whatever put them in it.
//!
//! Messages cut, escape and recase the values that they quote, so a long enough piece of a secret is masked too, in
//! any case and in each of the usual escapes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock};

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;

use crate::Error;

const MASK: &str = "********";
/// A piece of a secret is masked from this many bytes on.
const PIECE_BYTES: usize = 12;

static SECRETS: RwLock<Secrets> = RwLock::new(Secrets(BTreeMap::new()));
static SHARED: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Pieces in lower case, by their length.
struct Secrets(BTreeMap<usize, HashSet<Vec<u8>>>);

impl Secrets {
    fn add(&mut self, secret: &str) {
        let in_address = |byte: u8| match byte {
            b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let secret = secret.trim();
        let escaped = secret.escape_debug().to_string();
        let spellings = [
            secret.to_owned(),
            secret.to_lowercase(),
            secret.to_uppercase(),
            secret.replace('\'', "''"),
            secret.replace('"', "\"\""),
            secret.bytes().map(in_address).collect(),
            escaped.replace("\\'", "'"),
            escaped,
        ];
        for spelling in spellings.iter().filter(|spelling| !spelling.is_empty()) {
            let length = spelling.len().min(PIECE_BYTES);
            let pieces = spelling.as_bytes().windows(length).map(<[u8]>::to_ascii_lowercase);
            self.0.entry(length).or_default().extend(pieces);
        }
    }

    fn covered(&self, text: &[u8]) -> Vec<bool> {
        let (lower, mut covered) = (text.to_ascii_lowercase(), vec![false; text.len()]);
        for (&length, pieces) in &self.0 {
            let found = lower.windows(length).enumerate().filter(|(_, piece)| pieces.contains(*piece));
            found.for_each(|(start, _)| covered[start..start + length].fill(true));
        }
        covered
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return text.into();
        }
        let (covered, mut masked, mut was_covered) = (self.covered(text.as_bytes()), String::new(), false);
        for (start, character) in text.char_indices() {
            let is_covered = covered[start..start + character.len_utf8()].contains(&true);
            if !is_covered {
                masked.push(character);
            } else if !was_covered {
                masked += MASK;
            }
            was_covered = is_covered;
        }
        masked.into()
    }
}

pub fn register(secret: &str) {
    SECRETS.write().unwrap_or_else(PoisonError::into_inner).add(secret);
}

/// Registers a secret that is part of the job. Its players get such a value anyway, and must know to mask it.
pub fn share(secret: &str) {
    register(secret);
    SHARED.write().unwrap_or_else(PoisonError::into_inner).push(secret.to_owned());
}

pub fn shared() -> Vec<String> {
    SHARED.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// The parts of a text that would be masked, for a process that is given the text and knows no secrets.
pub fn found_in(text: &str) -> Vec<String> {
    let covered = SECRETS.read().unwrap_or_else(PoisonError::into_inner).covered(text.as_bytes());
    let characters: Vec<(char, bool)> =
        text.char_indices().map(|(at, own)| (own, covered[at..at + own.len_utf8()].contains(&true))).collect();
    let parts = characters.chunk_by(|own, next| own.1 == next.1).filter(|part| part[0].1);
    parts.map(|part| part.iter().map(|&(character, _)| character).collect()).collect()
}

pub fn mask(text: &str) -> Cow<'_, str> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner).mask(text)
}

pub fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

/// A column of the reasons why rows were rejected. They are messages, and may quote whatever a row was computed from.
pub fn reasons(reasons: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    let (secrets, mut column) = (SECRETS.read().unwrap_or_else(PoisonError::into_inner), StringBuilder::new());
    reasons.into_iter().for_each(|reason| column.append_value(secrets.mask(reason.as_ref())));
    Arc::new(column.finish())
}

pub fn mask_error(error: &mut Error) {
    let details = &mut **error;
    let texts = [&mut details.help, &mut details.stage, &mut details.origin].into_iter().flatten();
    texts.chain([&mut details.message]).for_each(mask_in_place);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, text: &str) -> String {
        let mut secrets = Secrets(BTreeMap::new());
        secrets.add(secret);
        secrets.mask(text).into_owned()
    }

    #[test]
    fn a_secret_is_masked_however_a_message_quotes_it() {
        for quoted in ["it's \"é\"", "IT'S \"É\"", "it''s \"é\"", "it's \\\"é\\\"", "it%27s%20%22%C3%A9%22"] {
            assert_eq!(masked("it's \"é\"\n", &format!("<{quoted}>")), "<********>");
        }
        assert_eq!(masked("correct horse battery staple", "`correct horse bat...`"), "`********...`");
    }

    #[test]
    fn other_text_is_left_alone() {
        assert_eq!(masked("correct horse battery staple", "the correct value"), "the correct value");
        assert_eq!(masked(" ", "a b"), "a b");
    }
}
