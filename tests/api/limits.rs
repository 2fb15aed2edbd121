//! Keys, values and options at their limits, and past them.

use hashindex::kind::Multi;
use hashindex::limits::{Geometry, MAX_KEY_BYTES, MAX_MULTIMAP_VALUE_BYTES, MAX_VALUE_BYTES};
use hashindex::{Batch, BulkOptions, CompositeKey, Error, HashIndex};

use crate::{PATH, assert_fails, simulated, tiny_index};

#[test]
fn keys_and_values_of_every_size_survive_a_checkpoint() {
    let index = tiny_index();
    let sizes = [0, 1, 127, 128, 4085, 4086, 4087, 12_288, 12_289, 65_535, MAX_KEY_BYTES];
    let entries =
        || sizes.into_iter().zip(sizes.into_iter().rev()).map(|(k, v)| (vec![1; k], vec![2; v]));
    entries().for_each(|(key, value)| index.insert(key, value).unwrap());
    for _ in 0..2 {
        entries().for_each(|(key, value)| assert!(index.get(key).unwrap().unwrap() == value));
        index.checkpoint().unwrap();
    }
    index.verify().unwrap();
}

#[test]
fn an_entry_past_a_limit_fails_its_whole_batch_and_nothing_else() {
    let index = tiny_index();
    let sets = index.open_or_create_table::<Multi>("sets").unwrap();
    let mut batch = Batch::new();
    batch.insert("fine", "1");
    batch.insert(vec![0; MAX_KEY_BYTES + 1], "2");
    let message = index.commit(&batch).unwrap_err().to_string();
    assert_eq!(message, "the key takes 65537 bytes; the limit is 65536");
    assert_fails!(
        index.insert("k", vec![0; MAX_VALUE_BYTES + 1]),
        Error::TooLarge { what: "value", .. }
    );
    assert_fails!(sets.insert("k", vec![0; MAX_MULTIMAP_VALUE_BYTES + 1]), Error::TooLarge { .. });
    assert_fails!(index.open_or_create_table::<Multi>(&"n".repeat(256)), Error::TooLarge { .. });
    assert_eq!((index.len().unwrap(), index.tables().len()), (0, 1));

    batch.clear();
    batch.insert("fine", "1");
    index.commit(&batch).unwrap();
    assert_eq!(index.get(vec![0; MAX_KEY_BYTES + 1]).unwrap(), None);
}

#[test]
#[ignore = "writes 4 GiB"]
fn a_value_of_a_gibibyte_is_committed_recovered_merged_and_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut value) = (folder.path().join("long.idx"), vec![0; MAX_VALUE_BYTES]);
    fastrand::Rng::with_seed(1).fill(&mut value);
    let holds_it = |index: &HashIndex| *index.snapshot().get("k").unwrap().unwrap() == *value;
    HashIndex::options().keep_log(true).open_or_create(&path).unwrap().insert("k", &value).unwrap();
    for _ in 0..2 {
        assert!(holds_it(&HashIndex::open(&path).unwrap()));
    }
    let mut loader =
        BulkOptions::new().memory_bytes(4 << 20).create(folder.path().join("bulk.idx")).unwrap();
    loader.add("k", &value).unwrap();
    assert!(holds_it(&loader.finish().unwrap()));
}

#[test]
fn options_out_of_range_are_refused_before_anything_is_made() {
    let (disk, options) = simulated(Geometry::default());
    assert_fails!(
        options.clone().memory_bytes(1 << 20).open_or_create(PATH),
        Error::InvalidInput { .. }
    );
    let bulk = || BulkOptions::new().index_options(options.clone());
    for options in [
        bulk().memory_bytes(0),
        bulk().fill_factor(0.0),
        bulk().fill_factor(f64::NAN),
        bulk().producers(0),
        bulk().memory_bytes(4 << 20).producers(17),
    ] {
        assert_fails!(options.create(PATH), Error::InvalidInput { .. });
    }
    assert_eq!(disk.files().len(), 0);
}

#[test]
fn different_fields_never_give_the_same_composite_key() {
    let long = [0x81; 127];
    let fields: [Option<&[u8]>; 7] =
        [None, Some(b""), Some(b"\0"), Some(b"\x01"), Some(b"a"), Some(b"\x02a"), Some(&long)];
    let mut lists = vec![Vec::new()];
    for index in 0..57 {
        lists.extend(fields.map(|field| [&lists[index][..], &[field]].concat()));
    }
    let mut keys = std::collections::HashSet::new();
    for list in &lists {
        let mut key = CompositeKey::new();
        list.iter().for_each(|field| key.push(*field));
        assert_eq!(CompositeKey::fields(key.as_ref()).as_ref(), Some(list));
        assert_eq!(key.has_null(), list.contains(&None));
        assert!(keys.insert(key));
    }
    assert_eq!(CompositeKey::fields(b"\x05abc"), None);
}
