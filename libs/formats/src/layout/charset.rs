//! Characters to and from the bytes of a field.

use std::sync::OnceLock;

use encoding_rs::{BIG5, EUC_KR, Encoding, GB18030, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};
use tutti_record::keys::TO_EBCDIC;
use tutti_record::{Error, Result};

use super::code_pages::PAGES;
use super::framing::find;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Charset {
    #[default]
    Utf8,
    Ebcdic(&'static CodePage),
    Other(&'static Encoding),
}

#[derive(Debug, PartialEq)]
pub struct CodePage {
    number: u16,
    characters: [char; 256],
    /// 0x80 for a character that is not ASCII.
    to_ascii: [u8; 256],
    /// Of the first 256 characters. A gap is 0, the byte of NUL.
    bytes: [u8; 256],
}

impl CodePage {
    fn numbered(number: u16) -> Option<&'static Self> {
        static BUILT: [OnceLock<CodePage>; PAGES.len()] = [const { OnceLock::new() }; PAGES.len()];
        let index = PAGES.iter().position(|page| page.0 == number)?;
        Some(BUILT[index].get_or_init(|| {
            let (mut characters, mut bytes, (_, changed, changes)) = (['\0'; 256], [0; 256], PAGES[index]);
            let page_37 = TO_EBCDIC.into_iter().zip('\0'..='ÿ');
            for (byte, character) in page_37.chain(changed.iter().copied().zip(changes.chars())) {
                characters[usize::from(byte)] = character;
            }
            for (byte, character) in (0..=255).zip(characters).filter(|&(_, character)| character <= 'ÿ') {
                bytes[character as usize] = byte;
            }
            Self { number, characters, to_ascii: characters.map(|c| u32::from(c).min(0x80) as u8), bytes }
        }))
    }

    #[inline]
    fn byte_of(&self, character: char) -> Option<u8> {
        match self.bytes.get(character as usize) {
            Some(&byte) if byte != 0 => Some(byte),
            _ => self.characters.iter().position(|&own| own == character).map(|byte| byte as u8),
        }
    }

    pub(super) fn encode_ascii(&self, text: &mut [u8]) {
        text.iter_mut().for_each(|byte| *byte = self.bytes[usize::from(*byte)]);
    }

    /// A character that is not ASCII becomes a byte that is not.
    #[inline]
    pub(super) fn to_ascii(&self, bytes: &[u8], out: &mut [u8]) {
        out.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = self.to_ascii[usize::from(byte)]);
    }
}

impl Charset {
    /// `cp037`, `IBM-1047` or `ebcdic`, or one of the names that browsers know.
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        let digits = lower.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "-_".contains(c));
        let number = match lower.as_str() {
            "ebcdic" | "ebcdic-cp-us" => Some(37),
            _ => digits.split('_').next().and_then(|number| number.parse().ok()),
        };
        let label = lower.strip_prefix("asc_").or(lower.strip_prefix("ascl_")).unwrap_or(&lower);
        let label = if label == "ms1252" { "windows-1252" } else { label };
        match (Encoding::for_label_no_replacement(label.as_bytes()), number.and_then(CodePage::numbered)) {
            (Some(encoding), _) if encoding == UTF_8 => Ok(Self::Utf8),
            (Some(encoding), _) => Ok(Self::Other(encoding)),
            (None, Some(page)) => Ok(Self::Ebcdic(page)),
            (None, None) => {
                let pages = PAGES.map(|(number, ..)| format!("cp{number:03}")).join(", ");
                let help = format!("name one such as utf-8 or windows-1252, or an EBCDIC code page: {pages}");
                Err(Error::invalid(format!("unknown encoding `{name}`")).help(help))
            }
        }
    }

    pub fn is_ebcdic(self) -> bool {
        matches!(self, Self::Ebcdic(_))
    }

    pub fn is_utf16(self) -> bool {
        [Self::Other(UTF_16BE), Self::Other(UTF_16LE)].contains(&self)
    }

    /// Whether bytes below 128 mean what they do in ASCII.
    pub(super) fn extends_ascii(self) -> bool {
        match self {
            Self::Utf8 => true,
            Self::Ebcdic(_) => false,
            Self::Other(encoding) => encoding.is_ascii_compatible(),
        }
    }

    /// Whether the byte that starts a delimiter or quote can also be the second of a character, as `|` is in Shift JIS.
    #[inline(always)]
    pub(super) fn can_hide(self, byte: u8) -> bool {
        let Self::Other(encoding) = self else { return false };
        self.is_utf16() || byte >= b'0' && [SHIFT_JIS, GBK, GB18030, BIG5, EUC_KR].contains(&encoding)
    }

    /// The first place where a character starts and `mark` stands.
    #[inline(always)]
    pub(super) fn find(self, text: &[u8], mark: &[u8]) -> Option<usize> {
        if self.can_hide(*mark.first()?) { self.find_by_character(text, mark) } else { find(text, mark) }
    }

    fn find_by_character(self, text: &[u8], mark: &[u8]) -> Option<usize> {
        // GB 18030's characters of four bytes look like two pairs.
        let is_pair = |rest: &[u8]| match rest {
            _ if self.is_utf16() => true,
            [0xA0..=0xDF | 0xFD.., ..] if self == Self::Other(SHIFT_JIS) => false,
            rest => matches!(rest, [0x81..=0xFE, b'0'..=0xFE, ..]),
        };
        let starts = std::iter::successors(Some(0), |&at| Some(at + 1 + usize::from(is_pair(text.get(at..)?))));
        starts.take_while(|&at| at < text.len()).find(|&at| text[at..].starts_with(mark))
    }

    /// Appends UTF-8. What is no character becomes a byte that UTF-8 never has, for the reader of strings to find.
    pub(super) fn decode(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Utf8 => out.extend_from_slice(bytes),
            Self::Ebcdic(page) => bytes.iter().for_each(|&byte| {
                out.extend_from_slice(page.characters[usize::from(byte)].encode_utf8(&mut [0; 4]).as_bytes());
            }),
            Self::Other(encoding) => {
                let (text, is_malformed) = encoding.decode_without_bom_handling(bytes);
                let start = out.len();
                out.extend_from_slice(text.as_bytes());
                if let Some(at) = is_malformed.then(|| text.find('\u{fffd}')).flatten() {
                    out.splice(start + at..start + at + 3, [0xFF]);
                }
            }
        }
    }

    /// Appends the bytes of `text`, which is UTF-8, and says whether this has all its characters. A `?` stands for any
    /// that it lacks.
    pub fn encode(self, text: &[u8], out: &mut Vec<u8>) -> bool {
        let mut is_whole = true;
        match self {
            Self::Ebcdic(page) if text.is_ascii() => out.extend(text.iter().map(|&byte| page.bytes[usize::from(byte)])),
            _ if self == Self::Utf8 || self.extends_ascii() && text.is_ascii() => out.extend_from_slice(text),
            Self::Ebcdic(page) => out.extend(String::from_utf8_lossy(text).chars().map(|character| {
                page.byte_of(character).unwrap_or_else(|| {
                    is_whole = false;
                    page.bytes[usize::from(b'?')]
                })
            })),
            Self::Other(encoding) if !self.is_utf16() => match encoding.encode(&String::from_utf8_lossy(text)) {
                (bytes, _, false) => out.extend_from_slice(&bytes),
                _ => String::from_utf8_lossy(text).split_inclusive(|_| true).for_each(|character| {
                    let (bytes, _, is_lacking) = encoding.encode(character);
                    out.extend_from_slice(if is_lacking { b"?" } else { &bytes });
                    is_whole = false;
                }),
            },
            _ => {
                let order = if self == Self::Other(UTF_16BE) { u16::to_be_bytes } else { u16::to_le_bytes };
                out.extend(String::from_utf8_lossy(text).encode_utf16().flat_map(order));
            }
        }
        is_whole
    }

    /// The bytes of a delimiter or the like.
    pub(super) fn spell(self, text: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.encode(text, &mut bytes) {
            true => Ok(bytes),
            false => Err(Error::invalid(format!("{} has no `{}`", String::from(self), String::from_utf8_lossy(text)))),
        }
    }
}

impl TryFrom<String> for Charset {
    type Error = Error;
    fn try_from(name: String) -> Result<Self> {
        Self::named(&name)
    }
}

impl From<Charset> for String {
    fn from(charset: Charset) -> Self {
        match charset {
            Charset::Utf8 => "UTF-8".into(),
            Charset::Ebcdic(page) => format!("cp{:03}", page.number),
            Charset::Other(encoding) => encoding.name().into(),
        }
    }
}
