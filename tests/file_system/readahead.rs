//! What the system is told about reading ahead.

use std::fs;

use hashindex::HashIndex;

use super::value;

/// Under the flag `hg`, each fault reads 2 MiB, and without `rr` a window of the disk's choosing.
#[test]
fn a_lookup_reads_single_pages_even_after_warming() {
    let folder = tempfile::tempdir().unwrap();
    let mut loader = HashIndex::bulk_loader(folder.path().join("warmed.idx")).unwrap();
    (0..10_000_u64).for_each(|number| loader.add(number.to_le_bytes(), value(number)).unwrap());
    loader.finish().unwrap().close().unwrap();
    let index = HashIndex::open(folder.path().join("warmed.idx")).unwrap();
    index.warm();

    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let flags_of = |map: &str| Some(map.split_once("VmFlags:")?.1.lines().next()?.to_owned());
    let flags: Vec<_> = maps.split("/warmed.idx\n").skip(1).filter_map(flags_of).collect();
    assert!(!flags.is_empty());
    assert!(flags.iter().all(|flags| flags.contains(" rr") && !flags.contains(" hg")), "{flags:?}");
    assert_eq!(index.get(7_u64.to_le_bytes()).unwrap().unwrap(), value(7));
}
