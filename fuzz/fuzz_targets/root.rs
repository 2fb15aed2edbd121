//! Changes the two copies of the root.
#![no_main]

use hashindex_fuzz::{Part, fuzz};

libfuzzer_sys::fuzz_target!(|input: &[u8]| fuzz(Part::Root, input));
