//! Changing case, exactly as the standard library does. Its search for each character is slow, so the answers are kept.

use std::sync::OnceLock;

const PAGE: usize = 256;

/// For the first 65,536 characters, what each becomes, if that is one character whatever its neighbours are.
struct Pages([OnceLock<Box<[Option<char>; PAGE]>>; PAGE]);

pub fn up_case(out: &mut String, text: &str) {
    static PAGES: Pages = Pages([const { OnceLock::new() }; PAGE]);
    PAGES.push(out, text, str::to_uppercase);
}

pub fn down_case(out: &mut String, text: &str) {
    static PAGES: Pages = Pages([const { OnceLock::new() }; PAGE]);
    // A capital sigma has another small form at the end of a word.
    if text.contains('Σ') { out.push_str(&text.to_lowercase()) } else { PAGES.push(out, text, str::to_lowercase) }
}

impl Pages {
    #[inline(always)]
    fn push(&self, out: &mut String, text: &str, change: fn(&str) -> String) {
        let changed = |character: char| change(character.encode_utf8(&mut [0; 4]));
        let single = |code: usize| changed(char::from_u32(code as u32)?).parse().ok();
        for character in text.chars() {
            let (page, place) = (character as usize / PAGE, character as usize % PAGE);
            let fill = || Box::new(std::array::from_fn(|place| single(page * PAGE + place)));
            match self.0.get(page).and_then(|known| known.get_or_init(fill)[place]) {
                Some(known) => out.push(known),
                None => out.push_str(&changed(character)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_changes_as_the_standard_library_says() {
        let characters: Vec<char> = ('\0'..'\u{1F000}').collect();
        for text in characters.chunks(7).map(String::from_iter).chain(["ΟΔΟΣ ΣΑΣ".to_owned()]) {
            let (mut upper, mut lower) = (String::new(), String::new());
            up_case(&mut upper, &text);
            down_case(&mut lower, &text);
            assert_eq!((upper, lower), (text.to_uppercase(), text.to_lowercase()));
        }
    }
}
