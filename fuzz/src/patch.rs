//! Turning a fuzzer's bytes into small changes to files.

use std::ops::Range;

/// The used bytes of one block, or of one log.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) file: usize,
    pub(crate) bytes: Range<usize>,
}

#[derive(Clone, Copy)]
struct Spot {
    file: usize,
    offset: usize,
}

enum Change {
    Write(Vec<u8>),
    Add(u8),
    /// Makes pointers that are shared, or that lead in a circle.
    Copy {
        from: Spot,
        len: usize,
    },
    Cut,
}

pub(crate) struct Patch {
    at: Spot,
    change: Change,
}

impl Spot {
    /// Half of all spots lie near the start of their region, where the headers are.
    fn decode([region, low, high]: [u8; 3], regions: &[Region]) -> Self {
        let Region { file, bytes } = &regions[usize::from(region) % regions.len()];
        let offset = if high < 128 { low.into() } else { u16::from_le_bytes([low, high - 128]) };
        Self { file: *file, offset: bytes.start + usize::from(offset) % bytes.len() }
    }
}

impl Patch {
    pub(crate) fn decode(&[a, b, c, kind, x, y, z, w]: &[u8; 8], regions: &[Region]) -> Self {
        let len = usize::from(w % 32) + 1;
        let change = match kind {
            0..64 => Change::Write(vec![x]),
            64..96 => Change::Write(vec![x, y]),
            96..128 => Change::Write(vec![x, y, z, w]),
            128..144 => Change::Write(vec![0; len]),
            144..160 => Change::Write(vec![0xff; len]),
            160..208 => Change::Add((x % 16).wrapping_sub(8)),
            208..254 => Change::Copy { from: Spot::decode([x, y, z], regions), len },
            254.. => Change::Cut,
        };
        Self { at: Spot::decode([a, b, c], regions), change }
    }

    pub(crate) fn apply(self, files: &mut [Vec<u8>]) {
        let rest = |spot: Spot| files[spot.file].iter().skip(spot.offset);
        let bytes = match self.change {
            Change::Write(bytes) => bytes,
            Change::Add(amount) => rest(self.at).take(1).map(|b| b.wrapping_add(amount)).collect(),
            Change::Copy { from, len } => rest(from).take(len).copied().collect(),
            Change::Cut => return files[self.at.file].truncate(self.at.offset),
        };
        for (old, new) in files[self.at.file].iter_mut().skip(self.at.offset).zip(bytes) {
            *old = new;
        }
    }
}
