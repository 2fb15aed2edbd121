//! Buckets and the file follow the data.

use hashindex::limits::Geometry;
use hashindex::{Batch, Durability, HashIndex};

use crate::{PATH, assert_holds, fill, key, simulated, tiny_index};

/// The bucket count after a checkpoint.
fn buckets(index: &HashIndex) -> u32 {
    index.checkpoint().unwrap();
    let stats = index.stats().unwrap();
    assert_eq!(stats.buckets, (1 << stats.level) + stats.split_pointer);
    stats.buckets
}

#[test]
fn buckets_split_and_join_one_at_a_time() {
    let index = tiny_index();
    let mut counts = vec![buckets(&index)];
    for first in (0..6000).step_by(40) {
        fill(&index, first..first + 40, 0);
        counts.push(buckets(&index));
    }
    assert_holds(&index, 0..6000, 0);
    let most = counts.len() - 1;
    for first in (0..6000).step_by(40) {
        let mut batch = Batch::new();
        (first..first + 40).for_each(|n| batch.remove(key(n)));
        index.commit(&batch).unwrap();
        counts.push(buckets(&index));
    }
    index.verify().unwrap();
    assert!(counts[0] == 1 && counts[most] >= 16 && counts.last() == Some(&1), "{counts:?}");
    assert!(counts[..=most].windows(2).all(|pair| pair[1] - pair[0] <= 1), "{counts:?}");
    assert!(counts[most..].windows(2).filter(|pair| pair[0] > pair[1]).count() >= 8, "{counts:?}");
}

#[test]
fn the_directory_grows_and_shrinks_across_its_pages() {
    let geometry = Geometry { slice_pages: 300, min_log_bytes: 1 << 20, ..Geometry::TINY };
    let options = simulated(geometry).1;
    let index = options.open_or_create(PATH).unwrap();
    fill(&index, 0..180_000, 0);
    assert!(buckets(&index) > 512);
    index.close().unwrap();

    let index = options.open(PATH).unwrap();
    assert_holds(&index, 0..180_000, 0);
    assert_eq!(index.default_table().retain(|found, _| *found < key(900)[..]).unwrap(), 179_100);
    assert!(buckets(&index) < 16);
    assert_holds(&index, 0..900, 0);
    index.verify().unwrap();
}

#[test]
fn a_checkpoint_never_holds_two_copies_of_the_index() {
    let geometry = Geometry { slice_pages: 16, bucket_pages: 8, ..Geometry::default() };
    let index = simulated(geometry).1.open_or_create(PATH).unwrap();
    let pages_after = |round| {
        fill(&index, 0..100_000, round);
        index.checkpoint().unwrap();
        index.stats().unwrap().pages
    };
    let (first, later) = (pages_after(0), (1..4).map(pages_after).max().unwrap());
    assert!(later < first * 13 / 10, "{first} pages, then {later}");
}

#[test]
fn a_forgotten_snapshot_holds_one_copy_and_says_so() {
    let index = simulated(Geometry::default()).1.open_or_create(PATH).unwrap();
    let rewrite = |round| {
        fill(&index, 0..20_000, round);
        index.checkpoint().unwrap();
        index.stats().unwrap()
    };
    let copy_pages = rewrite(0).data_pages;
    let snapshot = index.snapshot();
    (1..19).for_each(|round| _ = rewrite(round));
    let stats = rewrite(19);
    assert!((copy_pages..copy_pages * 3 / 2).contains(&stats.pinned_pages), "{stats:?}");
    assert!(stats.pages < copy_pages * 5, "{stats:?}");
    assert_eq!(*snapshot.get(key(7)).unwrap().unwrap(), key(7));
    drop(snapshot);
    assert_eq!(index.stats().unwrap().pinned_pages, 0);
}

/// Its keys come in hash order. A buffer that kept that order would take minutes here.
#[test]
fn rewriting_an_index_in_its_own_order_loses_nothing() {
    let index = simulated(Geometry::default())
        .1
        .durability(Durability::Deferred)
        .open_or_create(PATH)
        .unwrap();
    fill(&index, 0..300_000, 0);
    index.checkpoint().unwrap();
    for entry in index.iter() {
        index.insert(entry.unwrap().0, key(1)).unwrap();
    }
    assert_eq!(index.iter().filter(|entry| entry.as_ref().unwrap().1 == key(1)).count(), 300_000);
}

#[test]
fn the_log_stays_bounded_without_a_thread_or_any_help() {
    let index = tiny_index();
    for round in 0..300 {
        fill(&index, 0..50, round);
        assert!(index.stats().unwrap().log_bytes <= 2 * Geometry::TINY.min_log_bytes as u64 + 1024);
    }
    assert_holds(&index, 0..50, 299);
}

#[test]
fn the_first_entry_and_the_length_stay_right_while_a_table_is_emptied_from_the_front() {
    let index = tiny_index();
    fill(&index, 0..300, 0);
    let mut left: std::collections::HashSet<_> = (0..300).map(|n| key(n).to_vec()).collect();
    let (early, mut fresh) = (index.snapshot(), 300..500);
    while let Some((first, _)) = index.iter().next().transpose().unwrap() {
        let mut visited = None;
        index.snapshot().for_each(|key, _| _ = visited.get_or_insert(key.to_vec())).unwrap();
        assert_eq!(visited.unwrap(), *first);
        index.remove(&first).unwrap();
        assert!(left.remove(&*first));
        // Some of these land before the place that the last search reached.
        if let Some(n) = fresh.next().filter(|n| n % 2 == 0) {
            index.insert(key(n), key(n)).unwrap();
            left.insert(key(n).to_vec());
        }
        index.checkpoint_step().unwrap();
        assert_eq!(index.len().unwrap(), left.len() as u64);
    }
    assert!(left.is_empty() && index.is_empty().unwrap());
    assert_eq!(early.iter().count(), 300);
}
