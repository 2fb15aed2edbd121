//! The ways to damage one file.

use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::specimen::Specimen;
use crate::machine::{PAGE_BYTES, PATH, is_log};

#[derive(Clone, Debug)]
pub enum Harm {
    Flip {
        offset: usize,
        bits: u8,
    },
    /// One bit in each of these pages.
    FlipInPages(Vec<usize>),
    ZeroPage(usize),
    /// Two misdirected writes.
    SwapPages(usize, usize),
    /// A lost write.
    RollBackPage(usize),
    Truncate {
        len: usize,
    },
    Remove,
    /// A log from an earlier time of this index.
    RollBackFile,
    PutSiblingLog,
    PutForeignLog,
}

pub fn page_bytes(page: usize) -> Range<usize> {
    page * PAGE_BYTES..(page + 1) * PAGE_BYTES
}

impl Harm {
    /// Two in three fall on the index file, if there is a log.
    pub fn any(specimen: &Specimen, rng: &mut Rng) -> (PathBuf, Self) {
        let logs: Vec<_> = specimen.disk.files().into_iter().filter(|path| is_log(path)).collect();
        let path = rng.choice(logs).filter(|_| rng.u8(..3) == 0).unwrap_or(PATH.into());
        let bytes = specimen.bytes(&path);
        // A log ends in many zeros that mean nothing.
        let len = bytes.iter().rposition(|&byte| byte != 0 || !is_log(&path)).unwrap_or(0) + 1;
        let [page, other_page, third_page] = [(); 3].map(|()| rng.usize(..len) / PAGE_BYTES);
        let harm = match rng.u8(..if is_log(&path) { 14 } else { 10 }) {
            0..3 => Self::Flip { offset: rng.usize(..len), bits: rng.u8(1..) },
            3 | 4 => Self::FlipInPages(vec![page, other_page, third_page]),
            5 => Self::ZeroPage(page),
            6 => Self::SwapPages(page, other_page),
            7 | 8 => Self::RollBackPage(page),
            9 => Self::Truncate { len: [rng.usize(..len), page * PAGE_BYTES][rng.usize(..2)] },
            10 => Self::Remove,
            11 => Self::RollBackFile,
            12 => Self::PutSiblingLog,
            _ => Self::PutForeignLog,
        };
        (path, harm)
    }

    /// What becomes of the file at `path`.
    pub fn apply(&self, specimen: &Specimen, path: &Path) -> Option<Vec<u8>> {
        let whole = specimen.bytes(path);
        let mut bytes = whole.clone();
        let mut put_page = |page, source: &[u8], source_page| {
            let source =
                source.iter().skip(page_bytes(source_page).start).chain([0].iter().cycle());
            let target = bytes.iter_mut().skip(page_bytes(page).start).take(PAGE_BYTES);
            target.zip(source).for_each(|(target, source)| *target = *source);
        };
        match *self {
            Self::Flip { offset, bits } => bytes[offset] ^= bits,
            Self::FlipInPages(ref pages) => {
                let offsets = pages.iter().map(|&page| page_bytes(page).start + 20 + page % 4);
                offsets.filter(|&at| at < whole.len()).for_each(|at| bytes[at] = whole[at] ^ 1);
            }
            Self::ZeroPage(page) => put_page(page, &[], 0),
            Self::SwapPages(first, second) => {
                put_page(first, &whole, second);
                put_page(second, &whole, first);
            }
            Self::RollBackPage(page) => {
                put_page(page, &specimen.earlier.read_file(path).unwrap_or_default(), page);
            }
            Self::Truncate { len } => bytes.truncate(len),
            Self::Remove => return None,
            Self::RollBackFile => return specimen.earlier.read_file(path),
            Self::PutSiblingLog => {
                let mut files = specimen.disk.files().into_iter();
                return specimen.disk.read_file(files.find(|file| is_log(file) && file != path)?);
            }
            Self::PutForeignLog => return Some(specimen.foreign_log.clone()),
        }
        Some(bytes)
    }
}
