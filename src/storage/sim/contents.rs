//! A file's bytes, in blocks that copies share until one of them writes.
//!
//! Bytes past the length are always zeros.

use std::ops::Range;
use std::sync::Arc;

pub(super) const BLOCK_BYTES: usize = 4096;

type Block = [u8; BLOCK_BYTES];

static HOLE: Block = [0; BLOCK_BYTES];

/// Cuts `range` at each multiple of `unit`.
pub(super) fn pieces(range: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    (range.start / unit..range.end.div_ceil(unit))
        .map(move |index| range.start.max(index * unit)..range.end.min((index + 1) * unit))
        .filter(|piece| !piece.is_empty())
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// A block that is `None`, or past the last, is a hole.
    blocks: Arc<Vec<Option<Arc<Block>>>>,
    len: usize,
}

impl Contents {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn block_count(&self) -> usize {
        self.blocks.iter().flatten().count()
    }

    pub(super) fn is_hole_at(&self, offset: usize) -> bool {
        self.block_at(offset).is_none()
    }

    fn block_at(&self, offset: usize) -> Option<&Block> {
        self.blocks.get(offset / BLOCK_BYTES)?.as_deref()
    }

    /// Requires that `piece` lies within one block.
    pub(super) fn piece(&self, piece: &Range<usize>) -> &[u8] {
        &self.block_at(piece.start).unwrap_or(&HOLE)[piece.start % BLOCK_BYTES..][..piece.len()]
    }

    /// Returns how many bytes the file had to give.
    pub(super) fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let count = buffer.len().min(self.len.saturating_sub(offset));
        for piece in pieces(offset..offset + count, BLOCK_BYTES) {
            buffer[piece.start - offset..piece.end - offset].copy_from_slice(self.piece(&piece));
        }
        count
    }

    /// From the first to the last byte that writing `bytes` would change.
    pub(super) fn difference(&self, bytes: &[u8], offset: usize) -> Option<Range<usize>> {
        let mut old = vec![0; bytes.len()];
        self.read(&mut old, offset);
        let first = old.iter().zip(bytes).position(|(old, new)| old != new)?;
        let last = old.iter().zip(bytes).rposition(|(old, new)| old != new)?;
        Some(offset + first..offset + last + 1)
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: usize) {
        let blocks = Arc::make_mut(&mut self.blocks);
        for piece in pieces(offset..offset + bytes.len(), BLOCK_BYTES) {
            let index = piece.start / BLOCK_BYTES;
            blocks.resize(blocks.len().max(index + 1), None);
            let block = Arc::make_mut(blocks[index].get_or_insert_with(|| Arc::new(HOLE)));
            block[piece.start % BLOCK_BYTES..][..piece.len()]
                .copy_from_slice(&bytes[piece.start - offset..piece.end - offset]);
            self.len = self.len.max(piece.end);
        }
    }

    pub(super) fn set_len(&mut self, len: usize) {
        if len < self.len {
            let blocks = Arc::make_mut(&mut self.blocks);
            blocks.truncate(len.div_ceil(BLOCK_BYTES));
            if let Some(Some(last)) = blocks.get_mut(len / BLOCK_BYTES) {
                Arc::make_mut(last)[len % BLOCK_BYTES..].fill(0);
            }
        }
        self.len = len;
    }
}
