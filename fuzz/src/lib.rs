//! What the fuzz targets share: change one part of a valid index, then use all of it.
//!
//! Any call may fail. None may panic, hang or take much memory, and an index that verifies must
//! agree with itself.

mod exercise;
mod patch;
mod sample;
mod seals;

use std::sync::LazyLock;

use hashindex::ReadMode;

use patch::Patch;
use sample::Sample;

/// What a target changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Root,
    /// Every block that leads to entries, with the guides, and the free map.
    Directory,
    /// Leaves and long values.
    Page,
    Log,
}

/// The first byte of `input` picks the read mode and the calls, and the rest are patches.
pub fn fuzz(part: Part, input: &[u8]) {
    static SAMPLE: LazyLock<Sample> = LazyLock::new(Sample::build);
    let Some((mode, patches)) = input.split_first() else { return };
    let (mut files, regions) = (SAMPLE.files.clone(), SAMPLE.regions_of(part));
    for bytes in patches.as_chunks().0 {
        Patch::decode(bytes, &regions).apply(&mut files);
    }
    if part == Part::Log {
        SAMPLE.sign_logs(&mut files);
    }
    let read_mode = if mode.is_multiple_of(2) { ReadMode::Mapped } else { ReadMode::Positioned };
    let options = sample::options(&sample::disk_with(&files)).read_mode(read_mode);
    match mode % 4 {
        1 => exercise::inspect_and_rescue(&options),
        _ => exercise::read_and_write(&options),
    }
}
