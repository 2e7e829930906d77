//! A reusable buffer over part of a file or pipe.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileExt;

use tutti_connectors::Source;
use tutti_record::{Error, IoContext, Result};

#[derive(Default)]
pub struct Window {
    /// Never shrinks; only `..len` means anything.
    buffer: Vec<u8>,
    len: usize,
    /// Where in the source the buffer starts.
    offset: u64,
    at_end: bool,
}

impl Window {
    pub fn at_end(&self) -> bool {
        self.at_end
    }

    pub fn end(&self) -> u64 {
        self.offset + self.len as u64
    }

    /// What the window holds from `start` on.
    pub fn from(&self, start: u64) -> &[u8] {
        self.buffer[..self.len].get(start.saturating_sub(self.offset) as usize..).unwrap_or_default()
    }

    /// Empties the window, to be filled from `offset`.
    pub fn reset(&mut self, offset: u64) {
        (self.offset, self.len, self.at_end) = (offset, 0, false);
    }

    /// Forgets what lies before `start`, and keeps the rest, which a pipe would not give again.
    pub fn advance(&mut self, start: u64) {
        let kept = self.from(start).len();
        self.buffer.copy_within(self.len - kept..self.len, 0);
        (self.offset, self.len) = (start, kept);
    }

    /// Reads on until the window reaches `end`, or the end of the source.
    pub fn fill(&mut self, mut file: &File, source: &Source, end: u64) -> Result<()> {
        let size = source.stamp.map(|stamp| stamp.bytes);
        let wanted = end.min(size.unwrap_or(u64::MAX)).saturating_sub(self.offset) as usize;
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        while self.len < wanted && !self.at_end {
            let (position, room) = (self.end(), &mut self.buffer[self.len..wanted]);
            match if size.is_some() { file.read_at(room, position) } else { file.read(room) } {
                Ok(0) if size.is_some() => {
                    source.check_unchanged()?;
                    return Err(Error::failed(format!("{} is shorter than its stated size", source.name)));
                }
                Ok(0) => self.at_end = true,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                count => self.len += count.cannot(|| format!("read {}", source.name))?,
            }
        }
        self.at_end |= size.is_some_and(|size| self.end() >= size);
        Ok(())
    }

    /// Gives the source's last line its line end, if it has none.
    pub fn terminate(&mut self, line_end: u8) {
        if self.at_end && self.len > 0 && self.buffer[self.len - 1] != line_end {
            self.buffer.truncate(self.len);
            self.buffer.push(line_end);
            self.len += 1;
        }
    }
}
