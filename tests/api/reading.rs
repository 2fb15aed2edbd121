//! The ways of reading that only a large tree or a long value takes.

use hashindex::kind::Ordered;
use hashindex::limits::MIN_MEMORY_BYTES;
use hashindex::{BulkOptions, HashIndex, ReadMode};

#[test]
fn batched_lookups_in_a_deep_b_tree_find_each_key_and_none_between_or_beyond() {
    const COUNT: u64 = 20_000;
    let integer = |number: u64| number.to_be_bytes().to_vec();
    let with_long_prefix =
        |number: u64| format!("{number:0>200}{}", "x".repeat(number as usize % 7));
    for key in [&integer as &dyn Fn(u64) -> Vec<u8>, &|number| with_long_prefix(number).into()] {
        let folder = tempfile::tempdir().unwrap();
        let value =
            |number: u64| (number % 2 == 1 && number < COUNT).then(|| integer(number).repeat(20));
        let path = folder.path().join("deep.idx");
        let mut loader = BulkOptions::new().create_with_table::<Ordered>(path, "deep").unwrap();
        for number in (1..COUNT).step_by(2) {
            loader.add(key(number), value(number).unwrap()).unwrap();
        }
        let snapshot = loader.finish().unwrap().snapshot();
        let mut numbers: Vec<_> = (0..COUNT + 10).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
        let found = snapshot.get_many(numbers.iter().map(|&number| key(number))).unwrap();
        for (&number, found) in numbers.iter().zip(found) {
            assert_eq!(found.map(Vec::from), value(number), "{number}");
        }
    }
}

#[test]
fn positioned_reads_give_values_of_any_length_through_a_cache_that_holds_few() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        HashIndex::options().read_mode(ReadMode::Positioned).memory_bytes(MIN_MEMORY_BYTES);
    let lens = (0..3000).map(|number| 1000 + number).chain([20_001, MIN_MEMORY_BYTES + 1]);
    let value = |len: usize| vec![len as u8; len];
    let path = folder.path().join("long.idx");
    let mut loader = BulkOptions::new().index_options(options).create(path).unwrap();
    lens.clone().for_each(|len| loader.add(len.to_le_bytes(), value(len)).unwrap());
    let index = loader.finish().unwrap();
    for len in lens.clone().chain(lens) {
        assert!(index.get(len.to_le_bytes()).unwrap().unwrap() == value(len), "{len}");
    }
}
