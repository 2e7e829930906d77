//! A workbook's zip file, and the XML parts in it.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use quick_xml::events::BytesStart;
use tutti_record::{Error, IoContext, Result};
use zip::{CompressionMethod, ZipArchive};

use crate::xml::tokens::{Token, Tokens, local};
use crate::{RangeReader, Ranges};

/// A part of this size is never taken for a bomb.
const HARMLESS_BYTES: u64 = 100 << 20;
const COMPOUND_FILE: [u8; 4] = [0xD0, 0xCF, 0x11, 0xE0];

type Stored<'a> = BufReader<RangeReader<Arc<dyn Ranges + 'a>>>;

pub struct Package<'a> {
    file: Arc<dyn Ranges + 'a>,
    archive: ZipArchive<Stored<'a>>,
    max_expansion: u64,
}

pub fn not_xlsx(what: &str) -> Error {
    Error::failed(what).help("save it as an Excel Workbook (.xlsx) with no password, or set `format` to what it is")
}

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::failed(format!("the workbook is damaged: {what}")).help("copy it again, or open it in Excel and save it")
}

/// For a sheet or its strings, whose lines mean nothing to a user.
pub fn cell_tokens(part: Box<dyn Read + '_>) -> Tokens<'_> {
    let mut tokens = Tokens::new(part);
    tokens.feed().explain = |_, message| damaged(message);
    tokens
}

impl<'a> Package<'a> {
    pub fn open(file: Arc<dyn Ranges + 'a>, max_expansion: u64) -> Result<Self> {
        let mut start = [0; 4];
        file.read_at(0, &mut start[..file.size().min(4) as usize]).cannot(|| "read the file")?;
        if start == COMPOUND_FILE {
            return Err(not_xlsx("this is an Excel 97-2003 workbook, or one with a password"));
        } else if !start.starts_with(b"PK") {
            return Err(not_xlsx("this is not an Excel workbook"));
        }
        let archive = ZipArchive::new(BufReader::new(RangeReader::new(file.clone()))).map_err(damaged)?;
        Ok(Self { file, archive, max_expansion })
    }

    /// Names are not sensitive to case, and some writers use backslashes.
    fn index_of(&self, name: &str) -> Option<usize> {
        let is_same = |own: &str| own.replace('\\', "/").eq_ignore_ascii_case(name);
        self.archive
            .index_for_name(name)
            .or_else(|| self.archive.file_names().position(|own| own.is_ok_and(|own| is_same(&own))))
    }

    pub fn has(&self, name: &str) -> bool {
        self.index_of(name).is_some()
    }

    /// It never gives more than the size that the archive states.
    pub fn part(&mut self, name: &str) -> Result<Box<dyn Read + 'a>> {
        let index = self.index_of(name).ok_or_else(|| damaged(format!("it lacks {name}")))?;
        let entry = self.archive.by_index_raw(index).map_err(damaged)?;
        let (size, stored_size) = (entry.size(), entry.compressed_size().min(self.file.size()));
        if size > HARMLESS_BYTES && size / stored_size.max(1) > self.max_expansion {
            let limits = format!("{} MiB and {} times its size", HARMLESS_BYTES >> 20, self.max_expansion);
            return Err(Error::failed(format!("{name} unpacks to more than the limit of {limits}"))
                .help("if you trust the file, raise `max_expansion`"));
        }
        let mut stored = BufReader::with_capacity(256 << 10, RangeReader::new(self.file.clone()));
        stored.seek(SeekFrom::Start(entry.data_start().unwrap_or(0))).map_err(damaged)?;
        let unpacked: Box<dyn Read> = match entry.compression() {
            CompressionMethod::Stored if !entry.encrypted() => Box::new(stored.take(stored_size)),
            CompressionMethod::Deflated if !entry.encrypted() => {
                Box::new(flate2::bufread::DeflateDecoder::new(stored.take(stored_size)))
            }
            _ => return Err(not_xlsx("the workbook is packed in a way that Excel does not use")),
        };
        Ok(Box::new(Checked { bytes: unpacked, sum: crc32fast::Hasher::new(), left: size, checksum: entry.crc32() }))
    }

    /// Calls `found` with each tag of a part, and the name of the element that it is in.
    pub fn each_tag(&mut self, name: &str, mut found: impl FnMut(&str, Tag) -> Result<()>) -> Result<()> {
        let (mut tokens, mut buffer, mut open) = (Tokens::new(self.part(name)?), Vec::new(), Vec::<String>::new());
        // What is gathered from a part is no larger than the part.
        tokens.record_start = Some(0);
        loop {
            match tokens.next(&mut buffer).map_err(|error| damaged(format!("{name}, {}", error.message)))? {
                Token::Start(tag) => {
                    found(open.last().map_or("", |name| name), Tag(&tag))?;
                    open.push(Tag(&tag).name().to_owned());
                }
                Token::End => drop(open.pop()),
                Token::Finish => return Ok(()),
                _ => {}
            }
        }
    }
}

pub struct Tag<'t>(pub &'t BytesStart<'t>);

impl Tag<'_> {
    pub fn name(&self) -> &str {
        local(self.0.name().0)
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let attribute =
            self.0.attributes().with_checks(false).map_while(Result::ok).find(|own| local(own.key.0) == name)?;
        attribute.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok().map(Into::into)
    }
}

struct Checked<R> {
    bytes: R,
    sum: crc32fast::Hasher,
    left: u64,
    checksum: u32,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(into)?;
        self.sum.update(&into[..count]);
        self.left = self
            .left
            .checked_sub(count as u64)
            .ok_or_else(|| io::Error::other("it unpacks to more than its stated size"))?;
        let is_whole = self.left == 0 && self.sum.clone().finalize() == self.checksum;
        if (count == 0 || self.left == 0) && !is_whole {
            Err(io::Error::other("it does not match its checksum"))
        } else {
            Ok(count)
        }
    }
}
