//! Inspection agrees with the entries and with the table's own counts.

use std::collections::BTreeMap;

use hashindex::{Error, PageRole};

use crate::history::{PAGE_BYTES, PATH, closed_index, flip_byte, on};

#[test]
fn the_buckets_and_their_pages_hold_the_table_in_order() {
    let index = on(&closed_index(150)).open_read_only(PATH).unwrap();
    let (table, stats) = (index.default_table(), index.stats().unwrap());
    let (mut keys, mut bucket_pages) = (Vec::new(), BTreeMap::new());
    for number in 0..stats.buckets {
        let bucket = table.inspect_bucket(number).unwrap();
        assert_eq!(bucket.keys, index.snapshot().iter_hashes(bucket.hashes).count() as u64);
        *bucket_pages.entry(bucket.data_pages.len() as u64).or_default() += 1;
        for page in bucket.data_pages.iter().map(|&n| index.inspect_page(n).unwrap()) {
            assert_eq!((page.role, page.table.as_deref()), (PageRole::Data, Some("")));
            keys.extend(page.keys);
        }
        for page in bucket.branch_pages {
            assert_eq!(index.inspect_page(page).unwrap().children, bucket.data_pages);
        }
    }
    assert!(index.iter().map(|entry| entry.unwrap().0.to_vec()).eq(keys));

    let distribution = table.distribution().unwrap();
    assert_eq!(distribution.bucket_pages, bucket_pages);
    assert_eq!(distribution.page_fill.iter().sum::<u64>(), stats.data_pages);
    let tenths: u64 = distribution.page_fill.iter().zip(0..).map(|(pages, n)| pages * n).sum();
    let least_fill = tenths as f64 / 10.0 / stats.data_pages as f64;
    assert!((least_fill..=least_fill + 0.1).contains(&stats.fill));

    assert!(matches!(table.inspect_bucket(stats.buckets), Err(Error::InvalidInput { .. })));
    assert!(matches!(index.inspect_page(stats.pages as u32), Err(Error::InvalidInput { .. })));
}

#[test]
fn a_damaged_page_is_still_named_and_hides_only_its_children() {
    let disk = closed_index(150);
    let pages_of = || {
        let index = on(&disk).open_read_only(PATH).unwrap();
        let numbers = 0..index.stats().unwrap().pages as u32;
        numbers.map(|number| index.inspect_page(number).unwrap()).collect::<Vec<_>>()
    };
    let before = pages_of();
    assert!(before.iter().all(|page| page.role != PageRole::Unreached && !page.is_damaged));
    let branch = before.iter().find(|page| page.role == PageRole::Branch).unwrap();
    flip_byte(&disk, PATH, branch.pages.start as usize * PAGE_BYTES);

    let after = pages_of();
    let damaged: Vec<_> = after.iter().filter(|page| page.is_damaged).collect();
    assert_eq!(damaged.len(), 1);
    assert_eq!((damaged[0].role, &damaged[0].hashes), (PageRole::Branch, &branch.hashes));
    assert!(branch.children.iter().all(|&n| after[n as usize].role == PageRole::Unreached));
}
