//! Changes the frozen log and the active one.
#![no_main]

use hashindex_fuzz::{Part, fuzz};

libfuzzer_sys::fuzz_target!(|input: &[u8]| fuzz(Part::Log, input));
