//! Reading ranges of an object, several at once.
//!
//! Every request names the version that was planned, so no run mixes the bytes of two.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::{GetOptions, ObjectStore};
use tutti_formats::Ranges;
use tutti_record::Result;

use super::Object;
use super::client::Pending;
use crate::Source;
use crate::lock::held;

/// The most that one request asks for, unless it was expected as more.
const REQUEST_BYTES: u64 = 4 << 20;
const REQUESTS_AHEAD: u64 = 6;
const MAX_EXPECTED: usize = 32;

/// The ranges that this process has asked for and not yet read to their end, the oldest first.
static EXPECTED: Mutex<VecDeque<Arc<Fetch>>> = Mutex::new(VecDeque::new());

struct Fetch {
    object: Object,
    e_tag: Option<String>,
    bytes: Range<u64>,
    /// What is coming, and then what came.
    state: Mutex<(Pending<Bytes>, Option<Bytes>)>,
}

pub(crate) struct ObjectRanges {
    object: Object,
    store: AmazonS3,
    e_tag: Option<String>,
    size: u64,
}

impl ObjectRanges {
    pub fn new(source: &Source) -> Result<Self> {
        let (object, size) = (Object::named(&source.name)?, source.stamp.map_or(0, |stamp| stamp.bytes));
        Ok(Self { store: object.store()?, object, e_tag: source.e_tag.clone(), size })
    }

    pub fn into_stream(self) -> impl Read + Send {
        Stream { ranges: self, offset: 0 }
    }

    fn fetch(&self, bytes: Range<u64>) -> Arc<Fetch> {
        let options =
            GetOptions { range: Some(bytes.clone().into()), if_match: self.e_tag.clone(), ..GetOptions::default() };
        let (store, path) = (self.store.clone(), self.object.path());
        let pending = Pending::start(async move { store.get_opts(&path, options).await?.bytes().await });
        Arc::new(Fetch {
            object: self.object.clone(),
            e_tag: self.e_tag.clone(),
            bytes,
            state: Mutex::new((pending, None)),
        })
    }

    fn covers(&self, fetch: &Fetch, bytes: &Range<u64>) -> bool {
        fetch.bytes.start <= bytes.start
            && bytes.end <= fetch.bytes.end
            && (&fetch.object, &fetch.e_tag) == (&self.object, &self.e_tag)
    }

    /// Copies what `fetch` has from `offset` on.
    fn copy(&self, fetch: &Fetch, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let (pending, came) = &mut *held(&fetch.state);
        let bytes = match came {
            Some(bytes) => bytes,
            None => came.insert(pending.wait().map_err(|error| self.failure(&error))?),
        };
        bytes.get((offset - fetch.bytes.start) as usize..).unwrap_or_default().read_exact(into)
    }

    fn failure(&self, error: &object_store::Error) -> io::Error {
        let why: String = match error {
            object_store::Error::Precondition { .. } => "it was replaced during the run; run the job again".into(),
            object_store::Error::NotFound { .. } => "it was removed during the run".into(),
            _ => super::client::cause(error).0,
        };
        // The kind keeps it from being taken for a fault in the data.
        io::Error::new(io::ErrorKind::ConnectionAborted, why)
    }
}

impl Ranges for ObjectRanges {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let wanted = offset..offset.saturating_add(into.len() as u64);
        if wanted.end > self.size {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon"));
        }
        let mut expected = held(&EXPECTED);
        let found = expected.iter().position(|fetch| self.covers(fetch, &wanted)).and_then(|at| match &expected[at] {
            fetch if fetch.bytes.end > wanted.end => Some(fetch.clone()),
            _ => expected.remove(at),
        });
        drop(expected);
        if let Some(fetch) = found {
            return self.copy(&fetch, offset, into);
        }
        let stretch_bytes = (REQUEST_BYTES * REQUESTS_AHEAD) as usize;
        for (stretch, start) in into.chunks_mut(stretch_bytes).zip((offset..).step_by(stretch_bytes)) {
            let parts = stretch.chunks_mut(REQUEST_BYTES as usize).zip((start..).step_by(REQUEST_BYTES as usize));
            let fetches: Vec<_> =
                parts.map(|(part, start)| (self.fetch(start..start + part.len() as u64), part)).collect();
            fetches.into_iter().try_for_each(|(fetch, part)| self.copy(&fetch, fetch.bytes.start, part))?;
        }
        Ok(())
    }

    fn expect(&self, bytes: Range<u64>) {
        let (bytes, mut expected) = (bytes.start..bytes.end.min(self.size), held(&EXPECTED));
        if !bytes.is_empty() && !expected.iter().any(|fetch| self.covers(fetch, &bytes)) {
            if expected.len() == MAX_EXPECTED {
                expected.pop_front();
            }
            expected.push_back(self.fetch(bytes));
        }
    }
}

struct Stream {
    ranges: ObjectRanges,
    offset: u64,
}

impl Read for Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let start = self.offset - self.offset % REQUEST_BYTES;
        let count = ((start + REQUEST_BYTES).min(self.ranges.size) - self.offset).min(into.len() as u64) as usize;
        if count > 0 {
            let coming = (start..).step_by(REQUEST_BYTES as usize).take(REQUESTS_AHEAD as usize);
            coming.for_each(|start| self.ranges.expect(start..start + REQUEST_BYTES));
            self.ranges.read_at(self.offset, &mut into[..count])?;
            self.offset += count as u64;
        }
        Ok(count)
    }
}
