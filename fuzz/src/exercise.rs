//! Using every call of an index that may hold nonsense.

use hashindex::kind::{Fingerprints, Kind, Map, Multi, Ordered, SingleValued};
use hashindex::{Batch, HashIndex, IfExists, Options, Result, Table, TableKind, Value};

use crate::sample::{KEY_COUNT, PATH, key, value};

pub(crate) fn read_and_write(options: &Options) {
    let Ok(index) = options.open(PATH) else { return };
    let is_sound = index.verify().is_ok();
    for agrees in read_all_tables(&index) {
        assert!(!is_sound || matches!(agrees, Ok(true)), "it verifies, yet reads give {agrees:?}");
    }
    let written = write(&index);
    if is_sound && written.is_ok() {
        index.verify().expect("writes keep a sound index sound");
    }
    let _ = index.close();
}

pub(crate) fn inspect_and_rescue(options: &Options) {
    let verify = |copy| options.open_read_only(copy).and_then(|copy| copy.verify());
    if let Ok(index) = options.open_read_only(PATH) {
        let table = index.default_table();
        let _ = (table.distribution(), table.inspect_bucket(0));
        (0..100).step_by(17).for_each(|page| drop(index.inspect_page(page)));
        if index.backup("/backup", IfExists::Fail).is_ok() {
            verify("/backup").expect("a backup is sound");
        }
    }
    if options.salvage(PATH, "/salvaged", IfExists::Fail).is_ok() {
        verify("/salvaged").expect("what was salvaged is sound");
    }
}

fn some_keys() -> impl Iterator<Item = [u8; 4]> {
    (0..=KEY_COUNT).step_by(10).map(key)
}

/// For each table, whether its scan, its length and its lookups agree.
fn read_all_tables(index: &HashIndex) -> Vec<Result<bool>> {
    let _ = index.stats();
    let named = index.tables().into_iter().map(|table| match table.kind {
        TableKind::Map => read_map::<Map>(&index.open_table(&table.name)?),
        TableKind::Ordered => read_map::<Ordered>(&index.open_table(&table.name)?),
        TableKind::Multi => read_multimap(&index.open_table(&table.name)?),
        _ => read_fingerprints(&index.open_table(&table.name)?),
    });
    named.chain([read_map(index.default_table())]).collect()
}

/// Scans, and says whether the length is right and `finds` each entry.
fn scan<K: Kind>(table: &Table<K>, finds: impl Fn(&Value, &Value) -> Result<bool>) -> Result<bool> {
    let len = table.len();
    let entries = table.iter().collect::<Result<Vec<_>>>()?;
    let mut agrees = len? == entries.len() as u64;
    for (key, value) in &entries {
        agrees &= finds(key, value)?;
    }
    Ok(agrees)
}

fn read_map<K: SingleValued>(table: &Table<K>) -> Result<bool> {
    let _ = table.get_many(some_keys());
    some_keys().for_each(|key| drop(table.get(key)));
    scan(table, |key, value| Ok(table.get(key)?.as_ref() == Some(value)))
}

fn read_multimap(table: &Table<Multi>) -> Result<bool> {
    for key in (0..4).map(key) {
        let _ = (table.count(key), table.get_all(key).count());
        let _ = table.contains_pair(key, value(8, 50));
    }
    scan(table, |key, value| table.contains_pair(key, value))
}

fn read_fingerprints(table: &Table<Fingerprints>) -> Result<bool> {
    let _ = table.candidates(key(1)).count();
    scan(table, |_, _| Ok(true))
}

fn write(index: &HashIndex) -> Result<()> {
    let mut batch = Batch::new();
    some_keys().for_each(|key| batch.remove(key));
    batch.insert(key(1), value(1, 3000));
    if let Ok(multi) = index.open_table::<Multi>("multi") {
        batch.table(&multi).insert(key(0), value(1, 50));
    }
    index.commit(&batch)?;
    index.checkpoint()?;
    let _ = index.drop_table("ordered");
    index.compact()
}
