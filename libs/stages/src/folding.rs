//! What does not count when texts are compared: padding, invisible marks, case, width and accents.

use unicode_normalization::UnicodeNormalization;

/// Whether it takes no room, as the marks that text brings along when it is copied. Joiners shape letters, and count.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{AD}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{FEFF}')
        || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}')
}

/// Without the blanks around it, or the NULs that fill a field of fixed width.
pub fn unpadded(value: &str) -> &str {
    value.trim_matches(|it: char| it.is_whitespace() || it == '\0')
}

/// Drops case, width and accents. The marks of other scripts are letters in their own right, and stay.
pub fn fold(value: &str) -> String {
    if value.is_ascii() {
        return value.to_ascii_lowercase();
    }
    let mut folded = String::new();
    let unaccented = value.nfkd().flat_map(char::to_lowercase).filter(|mark| !('\u{300}'..='\u{36f}').contains(mark));
    for letter in unaccented.filter(|&it| !is_invisible(it)).nfc() {
        match letter {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'þ' => folded.push_str("th"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' | 'ð' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            _ => folded.push(letter),
        }
    }
    folded
}
