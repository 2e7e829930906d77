//! Raw bytes, character sets, transfer encodings, digests and encryption.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use std::borrow::Cow;
use std::sync::LazyLock;

use aes_gcm_siv::aead::{Aead, KeyInit};
use aes_gcm_siv::{Aes256GcmSiv, Nonce};
use base64_simd::STANDARD as BASE64;
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};
use tutti_record::keys::TO_EBCDIC;

use super::basics::byte_lengths;
use crate::adapter::{Call, Fault, Form, Function, Prepare, Prepared, Purity, Window, lengths, scalar, writer};
use crate::data::Data;

/// For a function of bytes: text is its UTF-8, and so is anything else once it is written as text.
macro_rules! of_bytes {
    (|$out:ident: $sink:ty, $bytes:ident| $body:expr) => {
        [
            writer(|$out: &mut $sink, text: &str| {
                let $bytes = text.as_bytes();
                $body
            }),
            writer(|$out: &mut $sink, $bytes: &[u8]| $body),
        ]
        .map(Form::text)
        .into()
    };
}

pub const FUNCTIONS: &[Function] = &[
    Function::new("StringToRaw(text, [encoding])", || {
        vec![
            scalar(str::as_bytes).shortcut(|arguments, _| arguments.first().cloned()).on_arrays(as_raw),
            writer(encode),
        ]
    })
    .help("The text's bytes, in UTF-8 or an encoding such as `ISO-8859-1`, `windows-1252` or `Shift_JIS`.")
    .examples(&[("StringToRaw('é')", "\\xc3\\xa9"), ("StringToRaw('é', 'ISO-8859-1')", "\\xe9")]),
    Function::new("RawToString(bytes, [encoding])", || {
        vec![scalar(decode).shortcut(|arguments, _| {
            (arguments.len() == 1).then(|| Some(Data::Bytes(arguments[0].spans().ok()?.as_text()?).into()))?
        })]
    })
    .help("The text that the bytes spell in that encoding, by default UTF-8.")
    .examples(&[("RawToString(StringToRaw('日本', 'Shift_JIS'), 'Shift_JIS')", "日本")]),
    Function::new("StringToUstring(text, [encoding])", || vec![scalar(unchanged), scalar(decode)])
        .aliases(&["UstringToString"])
        .help("The same text, since every string is Unicode. Raw bytes are decoded as by `RawToString`.")
        .examples(&[("StringToUstring('11052009')", "11052009")]),
    Function::new("RawLength(bytes)", || {
        vec![scalar(|bytes: &[u8]| bytes.len() as i32).shortcut(byte_lengths).on_arrays(lengths::<i32>)]
    })
    .help("How many bytes there are.")
    .examples(&[("RawLength(StringToRaw('é'))", "2")]),
    Function::new("RawNumAt(bytes, index)", || {
        vec![scalar(|bytes: &[u8], index: i64| bytes.get(index as usize).map_or(0, |&byte| i32::from(byte)))]
    })
    .help("The byte at `index`, counted from 0, or 0 if there is none.")
    .examples(&[("RawNumAt(StringToRaw('hello'), 0)", "104")]),
    Function::new("Ebcdic(text)", || recoded(&TO_EBCDIC))
        .help("Replaces each character up to `Char(255)` with the one whose code is its byte in EBCDIC code page 037.")
        .examples(&[("Seq(Ebcdic('A'))", "193")]),
    Function::new("Ascii(text)", || recoded(&FROM_EBCDIC))
        .help("The reverse. It also takes raw bytes.")
        .examples(&[("Ascii(Ebcdic('Tutti!'))", "Tutti!")]),
    Function::new("StringToBase64(text)", || {
        vec![
            writer(to_base64).text(),
            writer(|out: &mut Vec<u8>, bytes: &[u8]| BASE64.encode_append(bytes, out)).text(),
        ]
    })
    .help("The Base64 of text or raw bytes.")
    .examples(&[("StringToBase64('Hello world')", "SGVsbG8gd29ybGQ=")]),
    Function::new("Base64ToString(text)", || vec![writer(from_base64).text()])
        .help("The text that Base64 stands for.")
        .examples(&[("Base64ToString('SGVsbG8gd29ybGQ=')", "Hello world")]),
    Function::new("IsBase64(text)", || vec![scalar(|text: &str| BASE64.check(text.as_bytes()).is_ok())])
        .help("Whether the text is Base64, with its padding.")
        .examples(&[("IsBase64('SGk=')", "true"), ("IsBase64('SGk')", "false")]),
    Function::new("UrlEncode(text)", || vec![writer(url_encode).text()])
        .help("Writes every byte but letters, digits and `-._~` as `%XX`.")
        .examples(&[("UrlEncode('a b&é')", "a%20b%26%C3%A9")]),
    Function::new("UrlDecode(text)", || vec![writer(url_decode).text()])
        .help("The reverse. A `+` is left alone.")
        .examples(&[("UrlDecode('Address%3DHampshire,United%20Kingdom')", "Address=Hampshire,United Kingdom")]),
    Function::new("MD5(text)", || of_bytes!(|out: Vec<u8>, bytes| to_hex(out, Md5::digest(bytes).0)))
        .aliases(&["StringToMD5"])
        .help("The MD5 digest of text or raw bytes, in hexadecimal.")
        .examples(&[("MD5('abc')", "900150983cd24fb0d6963f7d28e17f72")]),
    Function::new("SHA256(text)", || of_bytes!(|out: Vec<u8>, bytes| to_hex(out, Sha256::digest(bytes).0)))
        .help("The SHA-256 digest, likewise.")
        .examples(&[("Left(SHA256('abc'), 16)", "ba7816bf8f01cfea")]),
    Function::new("CRC32(text)", || {
        vec![scalar(|text: &str| crc32fast::hash(text.as_bytes())), scalar(crc32fast::hash)]
    })
    .aliases(&["ChecksumCRC32"])
    .help("The CRC-32 of text or raw bytes, as zip computes it.")
    .examples(&[("CRC32('123456789')", "3421780262")]),
    Function::new("EncryptString(text, key)", || vec![writer(encrypt).text().secret().purity(Purity::Volatile)])
        .help("Encrypts with AES-256-GCM-SIV and a key of 32 bytes. The result is Base64, and differs at each call.")
        .examples(&[("Len(EncryptString('secret', Str('k', 32)))", "48")]),
    Function::new("DecryptString(text, key)", || vec![writer(decrypt).text().secret()])
        .help("The reverse. It cannot read what DataStage encrypted.")
        .examples(&[("DecryptString(EncryptString('secret', Str('k', 32)), Str('k', 32))", "secret")]),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const NONCE_BYTES: usize = 12;

const FROM_EBCDIC: [u8; 256] = {
    let (mut table, mut code) = ([0; 256], 0);
    while code < table.len() {
        table[TO_EBCDIC[code] as usize] = code as u8;
        code += 1;
    }
    table
};

fn recoded(table: &'static [u8; 256]) -> Vec<Form> {
    let recode = |byte: u8| char::from(table[usize::from(byte)]);
    let of_text = move |out: &mut String, text: &str| {
        text.chars().try_for_each(|c| u8::try_from(c).map(|byte| out.push(recode(byte)))).map_err(|_| lacks_character())
    };
    vec![writer(of_text), writer(move |out: &mut String, bytes: &[u8]| out.extend(bytes.iter().copied().map(recode)))]
}

fn lacks_character() -> Fault {
    Fault::invalid("the text has a character that the encoding lacks")
}

/// `None` is ISO 8859-1, which the library would take for windows-1252, as browsers do.
struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Prepare for Encoding {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let found = encoding_rs::Encoding::for_label_no_replacement(text.as_bytes());
        let found = found.ok_or_else(|| Fault::row("the encoding must be a name such as UTF-8 or windows-1252"))?;
        Ok(Self(Some(found).filter(|&found| found != encoding_rs::WINDOWS_1252 || text.contains("1252"))))
    }
}

fn unchanged<'a>(text: &'a str, _: Option<&str>) -> &'a str {
    text
}

fn encode(out: &mut Vec<u8>, text: &str, encoding: Prepared<Encoding>) -> Result<(), Fault> {
    match encoding.0 {
        None => {
            text.chars().try_for_each(|c| u8::try_from(c).map(|byte| out.push(byte))).map_err(|_| lacks_character())?
        }
        Some(encoding) if encoding == encoding_rs::UTF_16LE => {
            out.extend(text.encode_utf16().flat_map(u16::to_le_bytes))
        }
        Some(encoding) if encoding == encoding_rs::UTF_16BE => {
            out.extend(text.encode_utf16().flat_map(u16::to_be_bytes))
        }
        Some(encoding) => match encoding.encode(text) {
            (bytes, _, false) => out.extend_from_slice(&bytes),
            _ => return Err(lacks_character()),
        },
    }
    Ok(())
}

#[inline]
fn decode(bytes: &[u8], encoding: Option<Prepared<Encoding>>) -> Result<Cow<'_, str>, Fault> {
    let text = match encoding.map(|encoding| encoding.0) {
        None => std::str::from_utf8(bytes).ok().map(Cow::from),
        Some(None) => Some(encoding_rs::mem::decode_latin1(bytes)),
        Some(Some(encoding)) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
    };
    text.ok_or_else(|| Fault::invalid("the bytes are not text in that encoding"))
}

/// Takes back what `write` appended if it fails, or is not UTF-8.
#[inline]
fn as_text(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>) -> Result<(), Fault> {
    let start = out.len();
    let is_text = |bytes: &[u8]| bytes.is_ascii() || std::str::from_utf8(bytes).is_ok();
    let checked = write(out)
        .and_then(|()| is_text(&out[start..]).then_some(()).ok_or_else(|| Fault::invalid("the result is not UTF-8")));
    checked.inspect_err(|_| out.truncate(start))
}

#[inline]
fn to_base64(out: &mut Vec<u8>, text: Window) {
    let length = text.text.len();
    let Some(mut block) = text.block::<60>().copied().filter(|_| length <= 58) else {
        return BASE64.encode_append(text.text, out);
    };
    // Encoding a whole block and cutting it is quicker than the branches that a short text's end costs.
    block[length..length + 2].fill(0);
    let start = out.len();
    BASE64.encode_append(block, out);
    out[start + (4 * length).div_ceil(3)..][..2].fill(b'=');
    out.truncate(start + 4 * length.div_ceil(3));
}

#[inline]
fn from_base64(out: &mut Vec<u8>, text: &str) -> Result<(), Fault> {
    as_text(out, |out| BASE64.decode_append(text, out).map_err(|_| Fault::invalid("the text is not Base64")))
}

#[inline]
fn url_encode(out: &mut Vec<u8>, text: &str) {
    /// The library's spelling of each byte, with its length last, so that the loop has no branch.
    static SPELLINGS: LazyLock<[[u8; 4]; 256]> = LazyLock::new(|| {
        std::array::from_fn(|byte| match *percent_encode(&[byte as u8], RESERVED).to_string().as_bytes() {
            [percent, high, low] => [percent, high, low, 3],
            _ => [byte as u8, 0, 0, 1],
        })
    });
    let (spellings, mut end) = (&*SPELLINGS, out.len());
    out.resize(end + 3 * text.len() + 1, 0);
    let room = &mut out[..];
    for spelling in text.bytes().map(|byte| spellings[usize::from(byte)]) {
        room[end..end + 4].copy_from_slice(&spelling);
        end += usize::from(spelling[3]);
    }
    out.truncate(end);
}

#[inline]
fn url_decode(out: &mut Vec<u8>, text: &str) -> Result<(), Fault> {
    as_text(out, |out| {
        out.extend(percent_decode_str(text));
        Ok(())
    })
}

fn as_raw(arrays: &[ArrayRef]) -> Option<ArrayRef> {
    Some(std::sync::Arc::new(BinaryArray::from(arrays[0].as_string_opt::<i32>()?.clone())))
}

#[inline(always)]
fn to_hex<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N]) {
    let digit = |value: u8| value + if value < 10 { b'0' } else { b'a' - 10 };
    let mut pairs = [[0; 2]; N];
    pairs.iter_mut().zip(bytes).for_each(|(pair, byte)| *pair = [digit(byte >> 4), digit(byte & 15)]);
    out.extend_from_slice(pairs.as_flattened());
}

struct Cipher(Aes256GcmSiv);

impl Prepare for Cipher {
    fn prepare(key: &str, _: Call) -> Result<Self, Fault> {
        Aes256GcmSiv::new_from_slice(key.as_bytes()).map(Self).map_err(|_| Fault::row("the key must have 32 bytes"))
    }
}

fn encrypt(out: &mut Vec<u8>, text: &str, cipher: Prepared<Cipher>) -> Result<(), Fault> {
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).map_err(Fault::fatal)?;
    let sealed = cipher.0.encrypt(&Nonce::from(nonce), text.as_bytes()).map_err(Fault::row)?;
    BASE64.encode_append([&nonce[..], &sealed].concat(), out);
    Ok(())
}

fn decrypt(out: &mut Vec<u8>, text: &str, cipher: Prepared<Cipher>) -> Result<(), Fault> {
    let bytes = BASE64.decode_to_vec(text).unwrap_or_default();
    let opened = bytes
        .split_first_chunk::<NONCE_BYTES>()
        .and_then(|(nonce, sealed)| cipher.0.decrypt(&Nonce::from(*nonce), sealed).ok());
    let opened = opened.and_then(|bytes| String::from_utf8(bytes).ok());
    out.extend_from_slice(opened.ok_or_else(|| Fault::row("the text was not encrypted with this key"))?.as_bytes());
    Ok(())
}
