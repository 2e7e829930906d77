//! The ways in which values compare, other than the usual one.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use serde::{Deserialize, Serialize};

/// Code page 037 for each character of ISO 8859-1.
pub const TO_EBCDIC: [u8; 256] = *b"\
    \x00\x01\x02\x03\x37\x2D\x2E\x2F\x16\x05\x25\x0B\x0C\x0D\x0E\x0F\
    \x10\x11\x12\x13\x3C\x3D\x32\x26\x18\x19\x3F\x27\x1C\x1D\x1E\x1F\
    \x40\x5A\x7F\x7B\x5B\x6C\x50\x7D\x4D\x5D\x5C\x4E\x6B\x60\x4B\x61\
    \xF0\xF1\xF2\xF3\xF4\xF5\xF6\xF7\xF8\xF9\x7A\x5E\x4C\x7E\x6E\x6F\
    \x7C\xC1\xC2\xC3\xC4\xC5\xC6\xC7\xC8\xC9\xD1\xD2\xD3\xD4\xD5\xD6\
    \xD7\xD8\xD9\xE2\xE3\xE4\xE5\xE6\xE7\xE8\xE9\xBA\xE0\xBB\xB0\x6D\
    \x79\x81\x82\x83\x84\x85\x86\x87\x88\x89\x91\x92\x93\x94\x95\x96\
    \x97\x98\x99\xA2\xA3\xA4\xA5\xA6\xA7\xA8\xA9\xC0\x4F\xD0\xA1\x07\
    \x20\x21\x22\x23\x24\x15\x06\x17\x28\x29\x2A\x2B\x2C\x09\x0A\x1B\
    \x30\x31\x1A\x33\x34\x35\x36\x08\x38\x39\x3A\x3B\x04\x14\x3E\xFF\
    \x41\xAA\x4A\xB1\x9F\xB2\x6A\xB5\xBD\xB4\x9A\x8A\x5F\xCA\xAF\xBC\
    \x90\x8F\xEA\xFA\xBE\xA0\xB6\xB3\x9D\xDA\x9B\x8B\xB7\xB8\xB9\xAB\
    \x64\x65\x62\x66\x63\x67\x9E\x68\x74\x71\x72\x73\x78\x75\x76\x77\
    \xAC\x69\xED\xEE\xEB\xEF\xEC\xBF\x80\xFD\xFE\xFB\xFC\xAD\xAE\x59\
    \x44\x45\x42\x46\x43\x47\x9C\x48\x54\x51\x52\x53\x58\x55\x56\x57\
    \x8C\x49\xCD\xCE\xCB\xCF\xCC\xE1\x70\xDD\xDE\xDB\xDC\x8D\x8E\xDF";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collation {
    /// Letters compare as their upper case.
    pub ignore_case: bool,
    /// Characters are in the order of code page 037, and those that it lacks come after them all.
    pub ebcdic: bool,
    /// `-0.0` is less than `0.0`. This is for settling ties, since the two are written differently.
    pub signed_zero: bool,
}

impl Collation {
    /// Values whose bits compare as those of `column` should.
    pub fn apply(self, column: &ArrayRef) -> ArrayRef {
        let Some(strings) = column.as_string_opt::<i32>().filter(|_| self != Self::default()) else {
            return if self.signed_zero { column.clone() } else { super::canonical_floats(column) };
        };
        let (mut collated, mut value) = (StringBuilder::with_capacity(strings.len(), 0), String::new());
        for string in strings {
            value.clear();
            match string.unwrap_or_default() {
                text if !self.ignore_case => value.push_str(text),
                text if text.is_ascii() => {
                    value.push_str(text);
                    value.make_ascii_uppercase();
                }
                text => value.extend(text.chars().flat_map(char::to_uppercase)),
            }
            if self.ebcdic {
                value = value.chars().map(|own| TO_EBCDIC.get(own as usize).map_or(own, |&code| code.into())).collect();
            }
            collated.append_option(string.map(|_| &value));
        }
        Arc::new(collated.finish())
    }
}
