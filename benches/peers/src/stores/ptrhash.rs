//! A perfect hash function over a flat array in memory: the least that a lookup can do.

use std::path::Path;

use anyhow::{Result, ensure};
use memmap2::{Advice, MmapMut};
use ptr_hash::hash::NoHash;
use ptr_hash::{FastPtrHash, PtrHashParams};
use xxhash_rust::xxh3::xxh3_64;

use super::Static;
use crate::data::Slice;

pub struct PtrHashArray {
    places: FastPtrHash<NoHash, u64>,
    /// Each key with its value, at the key's place. The few places without a key hold zeros.
    array: MmapMut,
    key_len: usize,
    entry_len: usize,
}

impl PtrHashArray {
    #[inline]
    fn offset_of(&self, key: &[u8]) -> usize {
        self.places.index(&xxh3_64(key)) * self.entry_len
    }
}

impl Static for PtrHashArray {
    fn build(_: &Path, entries: Slice) -> Result<Self> {
        let hashes: Vec<_> = entries.iter().map(|(key, _)| xxh3_64(key)).collect();
        let places = FastPtrHash::new(&hashes, PtrHashParams::default());
        let (key_len, value_len) = (entries.get(0).0.len(), entries.get(0).1.len());
        let array = MmapMut::map_anon(places.max_index() * (key_len + value_len))?;
        array.advise(Advice::HugePage)?;
        let mut built = Self { places, array, key_len, entry_len: key_len + value_len };
        for (key, value) in entries.iter() {
            ensure!((key.len(), value.len()) == (key_len, value_len), "the entries differ in size");
            let offset = built.offset_of(key);
            built.array[offset..][..key_len].copy_from_slice(key);
            built.array[offset + key_len..][..value_len].copy_from_slice(value);
        }
        Ok(built)
    }

    #[inline]
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let entry = &self.array[self.offset_of(key)..][..self.entry_len];
        let (stored, value) = entry.split_at(self.key_len);
        Ok((stored == key).then_some(value))
    }
}
