//! Data sets, and tables that hold them in scratch folders. A key's value is its number.

use std::cell::LazyCell;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;
use harness::keys::{KeyType, Keys};
use hashindex::{Options, Table};
use tempfile::TempDir;

use crate::common::layout::Layout;

/// The lookups, or the changes in a commit, that make one step of a benchmark.
pub const STEP: usize = 1000;

/// The keys numbered from zero up to `entries`.
#[derive(Clone, Copy)]
pub struct Data {
    pub key_type: KeyType,
    pub entries: u64,
}

impl Data {
    pub fn keys(self) -> Keys {
        Keys::new(self.key_type, 0..self.entries)
    }

    /// Random keys with these numbers: so many that no cache holds what they touch.
    pub fn probes(self, numbers: Range<u64>) -> Keys {
        let mut rng = Rng::with_seed(4);
        let count = (4 * self.entries).min(2_000_000);
        Keys::new(self.key_type, (0..count).map(|_| rng.u64(numbers.clone())))
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_type = format!("{:?}", self.key_type).to_lowercase();
        write!(f, "{key_type}/{}", harness::count(self.entries as f64))
    }
}

/// A folder for one index, which is removed when this is dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::new_in(crate::common::OUT)?))
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("index")
    }

    pub fn build<L: Layout>(&self, keys: &Keys) -> Result<Table<L::Kind>> {
        let entries = keys.all().map(|(key, number)| (key, number.to_be_bytes()));
        Ok(L::build(&self.path(), "table", Options::new(), entries)?)
    }
}

/// Something in a scratch folder, made when it is first used.
pub struct Fixture<'a, T>(Lazy<'a, (T, Scratch)>);

type Lazy<'a, T> = LazyCell<T, Box<dyn FnOnce() -> T + 'a>>;

impl<'a, T> Fixture<'a, T> {
    pub fn new(make: impl FnOnce(&Scratch) -> Result<T> + 'a) -> Self {
        Self(LazyCell::new(Box::new(|| {
            let made = Scratch::new().and_then(|scratch| Ok((make(&scratch)?, scratch)));
            made.unwrap_or_else(|error| panic!("cannot make a fixture: {error:#}"))
        })))
    }

    pub fn get(&self) -> &T {
        &self.0.0
    }
}

/// A table of `keys` whose pages have all been mapped and checked.
pub fn warm_table<L: Layout>(scratch: &Scratch, keys: &Keys) -> Result<Table<L::Kind>> {
    let table = scratch.build::<L>(keys)?;
    table.index().warm();
    table.snapshot().get_many(keys.all().step_by(5).map(|(key, _)| L::stored(key)))?;
    Ok(table)
}

#[inline]
pub fn number(value: &[u8]) -> u64 {
    u64::from_be_bytes(value.try_into().expect("values have eight bytes"))
}

/// The sum of the numbers below `count`.
pub fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}

/// The numbers below `end`, from all over, and none again before all have come.
pub fn scattered(end: u64) -> impl Iterator<Item = u64> {
    const PRIME: u64 = 2_654_435_761;
    std::iter::successors(Some(0), move |number| Some((number + PRIME) % end))
}
