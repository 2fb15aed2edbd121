//! Slots for the next generation, or for a buffer to grow into, made ready a little at a time.
//!
//! The system backs memory as it is first touched, and hashing would touch all of a large table
//! within one commit.

use super::Slots;
use super::links::Links;
use crate::model::growth::next_capacity;

const BYTES_PER_STEP: usize = 8 << 20;

pub(crate) struct SpareSlots {
    pub(super) slots: Slots,
    pub(super) key_capacity: usize,
    touched_bytes: usize,
}

impl SpareSlots {
    /// Has room for somewhat more than `keys`, within `most_entries`.
    pub(crate) fn for_about(keys: usize, most_entries: usize) -> Self {
        Self::new(next_capacity(0, keys + keys / 2, most_entries), most_entries)
    }

    pub(super) fn new(key_capacity: usize, most_entries: usize) -> Self {
        let slots = Slots::new(key_capacity, most_entries, Links::default());
        Self { slots, key_capacity, touched_bytes: 0 }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.slots.heap_bytes()
    }

    pub(crate) fn touch_more(&mut self) {
        self.slots.touch(self.touched_bytes, BYTES_PER_STEP);
        self.touched_bytes += BYTES_PER_STEP;
    }
}
