//! Maps from keys of a fixed size, and from byte strings, to numbers that count up.

use std::hash::Hash;

use super::KeyTable;
use super::slots::Slots;
use crate::gather::prefetch;

const MISSING: u32 = KeyTable::MISSING;

/// Takes the next number.
#[inline(always)]
pub fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

impl<K: Copy + Default + Hash + Eq> Slots<K> {
    pub fn find_all(&self, keys: &[K]) -> Vec<u32> {
        self.search(keys, None::<fn(&K)>, K::eq)
    }

    /// The key's number, which is the next if it is new.
    #[inline]
    pub fn number(&mut self, key: K, count: &mut u32) -> u32 {
        let hash = self.hash(&key);
        match self.find(hash, |own| *own == key) {
            MISSING => self.add(hash, key, next(count)),
            id => id,
        }
    }
}

/// The slots hold where each key lies: a chunk, and the place there of its length in four bytes and then the key.
#[derive(Default)]
pub struct Strings {
    slots: Slots<[u32; 2]>,
    /// None ever grows, so no key is copied twice.
    chunks: Vec<Vec<u8>>,
    chunk_bytes: usize,
}

impl Strings {
    pub fn allocated_bytes(&self) -> usize {
        self.slots.allocated_bytes() + self.chunk_bytes
    }

    #[inline(always)]
    fn stored(&self, &[chunk, start]: &[u32; 2]) -> &[u8] {
        self.chunks.get(chunk as usize).and_then(|chunk| chunk.get(start as usize..)).unwrap_or_default()
    }

    #[inline(always)]
    fn has_at(&self, place: &[u32; 2], key: &[u8]) -> bool {
        let stored = self.stored(place).split_first_chunk();
        stored.is_some_and(|(length, rest)| u32::from_le_bytes(*length) as usize == key.len() && starts_with(rest, key))
    }

    pub fn find_all(&self, keys: &[&[u8]]) -> Vec<u32> {
        let follow = |place: &[u32; 2]| {
            let stored = self.stored(place);
            [0, 56].into_iter().for_each(|more| prefetch(stored.get(more)));
        };
        self.slots.search(keys, Some(follow), |place, key| self.has_at(place, key))
    }

    pub fn number(&mut self, key: &[u8], count: &mut u32) -> u32 {
        let hash = self.slots.hash(&key);
        match self.slots.find(hash, |place| self.has_at(place, key)) {
            MISSING => {
                let place = self.store(key);
                self.slots.add(hash, place, next(count))
            }
            id => id,
        }
    }

    #[inline(always)]
    fn store(&mut self, key: &[u8]) -> [u32; 2] {
        let needed = 4 + key.len();
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < needed) {
            let size = (self.chunk_bytes / 4).clamp(1 << 10, 4 << 20).max(needed);
            self.chunks.push(Vec::with_capacity(size));
            self.chunk_bytes += size;
        }
        let number = self.chunks.len() - 1;
        let (start, chunk) = (self.chunks[number].len(), &mut self.chunks[number]);
        chunk.extend((key.len() as u32).to_le_bytes());
        chunk.extend_from_slice(key);
        [number as u32, start as u32]
    }
}

/// Without the call to `memcmp`, which costs more than a key of ordinary length does.
#[inline(always)]
fn starts_with(bytes: &[u8], key: &[u8]) -> bool {
    let Some(own) = bytes.get(..key.len()) else { return false };
    let Some((own_end, end)) = own.last_chunk::<16>().zip(key.last_chunk::<16>()) else { return own == key };
    own_end == end && own.as_chunks::<16>().0.iter().zip(key.as_chunks::<16>().0).all(|(own, other)| own == other)
}
