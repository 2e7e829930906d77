//! The names of character encodings.

use encoding_rs::Encoding;

/// By a name from the WHATWG Encoding Standard, with or without its hyphens, as in `latin-1` or `utf_8`.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let spellings = [label.to_owned(), label.replace(['-', '_'], ""), label.replace('_', "-")];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}
