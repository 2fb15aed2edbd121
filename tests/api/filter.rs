//! The guides are a filter: few lookups of absent keys read a leaf.

use hashindex::limits::Geometry;
use hashindex::storage::sim::CallKind;
use hashindex::{BulkOptions, ReadMode};

use crate::{PATH, key, simulated};

/// The reads that 2,000 absent keys cause in an index whose branches alone are cached.
fn reads_for_absent_keys(value: &[u8]) -> usize {
    let (disk, options) = simulated(Geometry::default());
    let options = options.read_mode(ReadMode::Positioned);
    let mut loader = BulkOptions::new().index_options(options).create(PATH).unwrap();
    (0..200_000).for_each(|n| loader.add(key(n), value).unwrap());
    let index = loader.finish().unwrap();
    let miss =
        |first| (first..first + 2000).for_each(|n| assert_eq!(index.get(key(n)).unwrap(), None));
    miss(1 << 40);
    disk.set_tracing(true);
    miss(1 << 41);
    disk.trace().iter().filter(|call| call.kind == CallKind::Read).count()
}

#[test]
fn few_absent_keys_read_a_leaf_of_short_entries() {
    assert!((1..80).contains(&reads_for_absent_keys(&[0; 8])));
}

#[test]
fn hardly_any_absent_key_reads_a_leaf_of_long_entries() {
    assert!(reads_for_absent_keys(&[0; 32]) <= 2);
}
