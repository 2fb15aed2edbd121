//! Typed tables.

use std::borrow::Cow;
use std::fmt::Debug;

use hashindex::codec::{Bytes, Cause, Codec, Encode, Postcard, Type};
use hashindex::kind::{Fingerprints, Map, Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::{Batch, BulkOptions, Error, IfExists, Result, TableKind, TableTypes};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::common::OnDisk;
use crate::{PATH, assert_fails, key, simulated, tiny_index};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct User {
    name: String,
    tags: Vec<u8>,
}

/// Stores even numbers alone.
enum Even {}

impl Codec for Even {
    type Item = u8;
    type Encoded = [u8; 1];

    fn name() -> String {
        "Even".into()
    }

    fn encode(n: &u8) -> Result<[u8; 1], Cause> {
        if n.is_multiple_of(2) { Ok([*n]) } else { Err(format!("{n} is odd").into()) }
    }

    fn decode(bytes: &[u8]) -> Result<u8, Cause> {
        u8::decode(bytes)
    }
}

fn stored<T>(input: &impl Encode<T>) -> Vec<u8> {
    input.to_stored().unwrap().as_ref().to_vec()
}

/// Checks that values come back from their bytes, and that the bytes sort as `order` says.
fn check_order<T: Type<Owned: Encode<T> + Debug>>(
    values: impl Strategy<Value = T::Owned> + Clone,
    order: impl Fn(&T::Owned, &T::Owned) -> std::cmp::Ordering,
) {
    let check = |(a, b): (T::Owned, T::Owned)| {
        assert_eq!(stored::<T>(&a).cmp(&stored::<T>(&b)), order(&a, &b));
        let back = T::into_owned(T::from_stored(stored::<T>(&a).into()).unwrap());
        assert!(order(&a, &back).is_eq());
        Ok(())
    };
    TestRunner::deterministic().run(&(values.clone(), values), check).unwrap();
}

#[test]
fn stored_bytes_sort_as_their_values_do() {
    let bytes = || vec(proptest::sample::select(&[0_u8, 1, 0xff][..]), 0..4);
    let long = || vec(0..2_u8, 30..40);
    check_order::<i64>(any::<i64>(), Ord::cmp);
    check_order::<u128>(any::<u128>(), Ord::cmp);
    check_order::<f64>(proptest::num::f64::ANY, f64::total_cmp);
    check_order::<(i8, bool, [u8; 2])>((-1..2_i8, any::<bool>(), any::<[u8; 2]>()), Ord::cmp);
    check_order::<(Vec<u8>, Vec<u8>, Vec<u8>)>((bytes(), bytes(), bytes()), Ord::cmp);
    check_order::<((Vec<u8>, u8), (u8, u8), Vec<u8>, Vec<u8>)>(
        ((bytes(), 0..2_u8), (0..2_u8, 0..2_u8), long(), long()),
        Ord::cmp,
    );
}

#[test]
fn the_stored_bytes_and_names_are_those_that_the_format_gives() {
    assert_eq!(stored::<(String, i16, String)>(&("a\0", -2, "\0")), b"a\0\xff\0\0\x7f\xfe\0");
    assert_eq!(stored::<f32>(&1.0), [0xbf, 0x80, 0, 0]);
    let types =
        TableTypes::of::<Map<(Vec<u8>, [u8; 4], ()), Postcard<Vec<(User, Option<String>)>>>>();
    assert_eq!(types.key, "(Vec<u8>, [u8; 4], ())");
    assert_eq!(types.value, "Postcard<Vec<(User, Option<String>)>>");
}

#[test]
fn a_table_opens_with_its_own_types_or_as_bytes_and_in_every_copy() {
    type Users = Map<u64, Postcard<User>>;
    let (disk, options) = simulated(Geometry::TINY);
    let index = options.open_or_create(PATH).unwrap();
    let (users, ada) = (
        index.open_or_create_table::<Users>("users").unwrap(),
        User { name: "Ada".into(), tags: vec![1] },
    );
    users.insert(8, &ada).and_then(|()| users.clear()).unwrap();
    users.insert(7, &ada).unwrap();
    index.backup("/backup", IfExists::Fail).unwrap();
    let killed = options.clone().on_disk(disk.after_kill(0));
    killed.salvage(PATH, "/salvaged", IfExists::Fail).unwrap();
    index.close().unwrap();

    for index in
        [options.open(PATH), options.open("/backup"), killed.open(PATH), killed.open("/salvaged")]
    {
        let index = index.unwrap();
        assert_eq!(
            index.open_table::<Users>("users").unwrap().get(7).unwrap().as_ref(),
            Some(&ada)
        );
        assert_eq!(index.tables()[0].types, Some(TableTypes::of::<Users>()));
        assert_eq!(
            index.open_or_create_table::<Map<String, u32>>("users").unwrap_err().to_string(),
            r#""users" has the types <u64, Postcard<User>>, not the types <String, u32>"#
        );
        assert!(index.open_table::<Map>("users").unwrap().contains_key(key(7)).unwrap());
        assert!(index.open_table::<Map<u64, Bytes>>("users").unwrap().contains_key(7).unwrap());
        let any = index.open_any_table("users").unwrap();
        assert!(
            any.typed::<Users>().is_some() && any.snapshot().typed::<Map<u64, u64>>().is_none()
        );
    }
}

#[test]
fn a_table_gets_types_only_by_a_call_of_its_own_and_if_its_entries_suit_them() {
    let index = tiny_index();
    index.insert(key(7), "seven").unwrap();
    assert_fails!(
        index.open_or_create_table::<Map<u64, String>>(""),
        Error::WrongTypes { found: None, .. }
    );
    assert_fails!(index.set_table_types::<Map<u32, String>>(""), Error::CannotDecode { .. });
    assert_fails!(index.set_table_types::<Multi<u64, String>>(""), Error::WrongKind { .. });
    assert_eq!(index.default_table().types().unwrap(), None);
    index.set_table_types::<Map<u64, String>>("").unwrap();
    index.checkpoint().unwrap();
    let snapshot = index.open_table::<Map<u64, String>>("").unwrap().snapshot();
    assert!(matches!(snapshot.get(7).unwrap(), Some(Cow::Borrowed("seven"))));
}

#[test]
fn what_a_codec_refuses_is_an_error_in_every_call_and_changes_nothing() {
    let index = tiny_index();
    let table = index.open_or_create_table::<Ordered<Even, Even>>("t").unwrap();
    assert_eq!(table.insert(2, 3).unwrap_err().to_string(), "cannot encode as Even: 3 is odd");
    assert_fails!(table.get_many([2, 5]), Error::CannotEncode { .. });
    let mut range = table.range(2..5);
    assert_fails!(range.next().unwrap(), Error::CannotEncode { .. });
    assert!(range.next().is_none());
    let mut batch = Batch::new();
    [2, 3].into_iter().for_each(|n| batch.table(&table).insert(n, 2));
    assert_fails!(index.commit(&batch), Error::CannotEncode { .. });
    assert!(table.is_empty().unwrap());

    table.insert(0, 0).unwrap();
    index.open_table::<Ordered>("t").unwrap().insert([2], "long").unwrap();
    assert_fails!(table.get(2), Error::CannotDecode { .. });
    assert_fails!(table.get_many([0, 2]), Error::CannotDecode { .. });
    assert_fails!(table.take(2), Error::CannotDecode { .. });
    assert_fails!(table.retain(|_, _| false), Error::CannotDecode { .. });
    assert!(matches!(
        table.iter().collect::<Vec<_>>()[..],
        [Ok((0, 0)), Err(Error::CannotDecode { .. })]
    ));
}

#[test]
fn sets_and_loads_take_types() {
    let index = tiny_index();
    let options = BulkOptions::new();
    let mut loader = options.add_table::<Multi<String, i32>>(&index, "sets").unwrap();
    [3, -1, 0].into_iter().for_each(|n| loader.add("k", n).unwrap());
    let mut loader = options.merge_into(&loader.finish().unwrap()).unwrap();
    loader.producers().for_each(|producer| producer.add("k", -7).unwrap());
    let sets = loader.finish().unwrap();
    sets.remove_pair("k", 0).unwrap();
    assert_eq!(sets.get_all("k").collect::<Result<Vec<_>>>().unwrap(), [-7, -1, 3]);
    assert_eq!(sets.types().unwrap(), Some(TableTypes::of::<Multi<String, i32>>()));

    let options = options.table_types(TableTypes::of::<Map<String, u64>>());
    let mut loader = options.add_any_table(&index, "rows", TableKind::Fingerprints).unwrap();
    loader.add("long key", key(7)).unwrap();
    let rows = loader.finish().unwrap().typed::<Fingerprints<String, u64>>().unwrap();
    assert_eq!(rows.candidates("long key").next().unwrap().unwrap(), 7);
    assert_eq!(rows.iter().next().unwrap().unwrap().0.len(), 8);

    let too_long = options.table_types(TableTypes { key: "k".repeat(256), value: "v".into() });
    assert_fails!(too_long.add_any_table(&index, "t", TableKind::Map), Error::TooLarge { .. });
}

#[test]
fn a_prefix_is_the_start_of_a_string_or_whole_fields_of_a_tuple() {
    let index = tiny_index();
    let tuples = index.open_or_create_table::<Ordered<(String, u8, i8), ()>>("tuples").unwrap();
    for key in [("a", 255, 1), ("ab", 0, 0), ("a\0", 0, 0), ("a", 255, -1), ("a", 3, 0)] {
        tuples.insert(key, ()).unwrap();
    }
    let keys = |entries: hashindex::Iter<(String, u8, i8), ()>| -> Vec<_> {
        entries.map(|entry| entry.map(|((_, a, b), ())| (a, b)).unwrap()).collect()
    };
    assert_eq!(keys(tuples.prefix(("a",))), [(3, 0), (255, -1), (255, 1)]);
    assert_eq!(keys(tuples.prefix(("a", 255))), [(255, -1), (255, 1)]);
    assert_eq!(keys(tuples.range(("a", 4, 0)..=("a", 255, -1))), [(255, -1)]);

    let bytes = index.open_or_create_table::<Ordered>("bytes").unwrap();
    for key in [&b""[..], b"\x01\xff", b"\x01\xff\xff", b"\x02", b"\xff", b"\xff\xff"] {
        bytes.insert(key, "").unwrap();
    }
    let counts =
        [&b""[..], b"\x01\xff", b"\xff", b"\x03"].map(|prefix| bytes.prefix(prefix).count());
    assert_eq!(counts, [6, 2, 2, 0]);
}
