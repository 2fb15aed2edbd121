//! A test, cheap enough for every lookup, that a map may still be read.
#![expect(unsafe_code, reason = "keeps the addresses of two words of a map")]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::mapping::CANARY;
use super::{Mapping, Process};

/// Stands in for the canary where the system offers none.
static CONSTANT: AtomicU32 = AtomicU32::new(CANARY);

/// Notices a `fork`, a change to one word of a mapped file, and that the file was emptied.
pub(crate) struct Watch {
    process: Process,
    /// What the word held when the file was last found in order, as the file stores it.
    expected: AtomicU32,
    words: Option<Words>,
}

/// The addresses spare each lookup a detour through the map's description.
struct Words {
    word: NonNull<AtomicU32>,
    canary: NonNull<AtomicU32>,
    _map: Arc<Mapping>,
}

// SAFETY: the pointers stand for shared references to atomics.
unsafe impl Send for Words {}
// SAFETY: as above.
unsafe impl Sync for Words {}

impl Watch {
    /// Expects `value` at `offset`, a multiple of four. Requires that the file has a whole page.
    /// Without a map, it notices only a `fork`.
    pub(crate) fn new(
        process: Process,
        map: Option<Arc<Mapping>>,
        offset: usize,
        value: u32,
    ) -> Self {
        let words = map.map(|map| Words {
            word: map.word(offset).into(),
            canary: map.canary().unwrap_or(&CONSTANT).into(),
            _map: map,
        });
        Self { process, expected: value.to_le().into(), words }
    }

    /// Accepts a new value of the word.
    pub(crate) fn expect(&self, value: u32) {
        self.expected.store(value.to_le(), Relaxed);
    }

    /// The value that was last accepted.
    pub(crate) fn expected(&self) -> u32 {
        u32::from_le(self.expected.load(Relaxed))
    }

    /// Whether there has been no `fork`, and the file shows no change.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.process.is_current()
            && self.words.as_ref().is_none_or(|words| {
                // SAFETY: this is the process that made the map.
                let (word, canary) = unsafe { words.load() };
                word == self.expected.load(Relaxed) && canary == CANARY
            })
    }

    /// Whether the file is known to have been cut to nothing and written anew, as `cp` does.
    pub(crate) fn was_emptied(&self) -> bool {
        let words = self.words.as_ref().filter(|_| self.process.is_current());
        // SAFETY: this is the process that made the map.
        words.is_some_and(|words| unsafe { words.load() }.1 != CANARY)
    }
}

impl Words {
    /// The word and the canary.
    ///
    /// # Safety
    /// The process is the one that made the map. A child of `fork` does not have it.
    #[inline(always)]
    unsafe fn load(&self) -> (u32, u32) {
        // SAFETY: `_map` keeps both words mapped in this process.
        unsafe { (self.word.as_ref().load(Relaxed), self.canary.as_ref().load(Relaxed)) }
    }
}
