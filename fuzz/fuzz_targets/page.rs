//! Changes the pages that hold entries.
#![no_main]

use hashindex_fuzz::{Part, fuzz};

libfuzzer_sys::fuzz_target!(|input: &[u8]| fuzz(Part::Page, input));
