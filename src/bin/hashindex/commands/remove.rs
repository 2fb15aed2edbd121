//! `hashindex remove`: removing keys, as one durable commit.

use std::ffi::OsString;

use anyhow::{Result, bail};
use hashindex::kind::{Fingerprints, Multi, MultiValued};
use hashindex::{AnyTable, Batch, HashIndex, Table};

use crate::Outcome;
use crate::keys::{Absences, EmptyLine, KeyArgs};
use crate::table::TableArgs;

pub const EXAMPLES: &str = "\
Exits with 1 if a key was absent; the others are removed all the same.

Examples:
  hashindex remove users.idx ada@example.org
  hashindex remove by-city.idx London --value ada
  hashindex remove users.idx --stdin < leavers.txt";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    at: TableArgs,
    #[command(flatten)]
    keys: KeyArgs,
    /// Remove only this one of a key's many values
    #[arg(short, long, allow_negative_numbers = true)]
    value: Option<OsString>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let index = HashIndex::open(&args.at.index)?;
    let table = args.at.open_in(&index)?;
    let parse =
        |text: &OsString| table.layout.value.parse_line(text.as_encoded_bytes(), args.keys.escaped);
    let value = args.value.as_ref().map(parse).transpose()?;
    let (mut batch, mut absences) = (Batch::new(), Absences::default());
    args.keys.for_each(&table.layout.key, EmptyLine::Skipped, |key, _| {
        if !remove(&mut batch, &table.handle, key, value.as_deref())? {
            absences.add(&table, key);
        }
        Ok(())
    })?;
    index.commit(&batch)?;
    let outcome = absences.report(&index, &table);
    index.close()?;
    Ok(outcome)
}

/// Adds the removal to `batch`, and says whether there is anything to remove.
fn remove(batch: &mut Batch, table: &AnyTable, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
    let removed = match (table.typed::<Multi>(), table.typed::<Fingerprints>(), value) {
        (Some(sets), _, None) => (sets.count(key)? > 0).then(|| batch.table(&sets).remove_all(key)),
        (Some(sets), _, Some(value)) => remove_pair(batch, &sets, key, value)?,
        (_, Some(sets), Some(value)) => remove_pair(batch, &sets, key, value)?,
        (_, Some(_), None) => bail!("keys may share a fingerprint, so say which --value to remove"),
        (.., Some(_)) => bail!("a key has only one value in this table; leave out --value"),
        (.., None) => {
            let old = table.values_of(key).next().transpose()?;
            old.map(|old| batch.table(table).remove_entry(key, old))
        }
    };
    Ok(removed.is_some())
}

fn remove_pair<K: MultiValued>(
    batch: &mut Batch,
    table: &Table<K>,
    key: &[u8],
    value: &[u8],
) -> Result<Option<()>> {
    Ok(table.contains_pair(key, value)?.then(|| batch.table(table).remove_pair(key, value)))
}
