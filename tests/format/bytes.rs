//! The format's numbers and its hash. Like the whole reader, these panic on damage.

use xxhash_rust::xxh3::{xxh3_64_with_secret, xxh3_128_with_seed};

/// Bytes that are read from the front.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn bytes(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len).expect("the input is long enough")
    }

    pub fn number(&mut self, len: usize) -> u64 {
        self.bytes(len).iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn size(&mut self, len: usize) -> usize {
        self.number(len) as usize
    }

    /// `None` if the input ends first, as a torn log may.
    pub fn varint(&mut self) -> Option<usize> {
        let len = self.0.iter().take(5).position(|&byte| byte < 0x80)? + 1;
        Some(self.bytes(len).iter().rev().fold(0, |n, &byte| n << 7 | usize::from(byte & 0x7f)))
    }
}

pub fn hash(secret: &[u8], key: &[u8]) -> u64 {
    let long_secret: Vec<u8> =
        (0..12).flat_map(|seed| xxh3_128_with_seed(secret, seed).to_le_bytes()).collect();
    xxh3_64_with_secret(key, &long_secret)
}

/// The first eight bytes as a big-endian number, padded with zeros.
pub fn prefix(key: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| key.get(index).copied().unwrap_or(0)))
}
