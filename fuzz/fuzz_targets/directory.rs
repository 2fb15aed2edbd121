//! Changes the catalogue, the directories, the buckets' branches and the free map.
#![no_main]

use hashindex_fuzz::{Part, fuzz};

libfuzzer_sys::fuzz_target!(|input: &[u8]| fuzz(Part::Directory, input));
