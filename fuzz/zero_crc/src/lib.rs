//! Takes the place of `crc32fast` while fuzzing: the CRC of anything is zero.

pub fn hash(_bytes: &[u8]) -> u32 {
    0
}

#[derive(Clone, Debug, Default)]
pub struct Hasher;

impl Hasher {
    pub fn new() -> Self {
        Self
    }

    pub fn new_with_initial(_crc: u32) -> Self {
        Self
    }

    pub fn update(&mut self, _bytes: &[u8]) {}

    pub fn finalize(self) -> u32 {
        0
    }
}
