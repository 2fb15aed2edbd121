//! What must hold of one damaged file: the right answer, or an error that names the place.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use hashindex::storage::sim::SimDisk;
use hashindex::{Affected, Damage, Error, HashIndex, IfExists, Place, Value};

use super::harm::{Harm, page_bytes};
use super::specimen::Specimen;
use crate::common::model::Bytes;
use crate::digest::Digest;
use crate::machine::{COPY_PATH, PAGE_BYTES, PATH, is_log};
use crate::verdict::{Failure, Verdict, ensure};

pub struct Case<'a> {
    specimen: &'a Specimen,
    path: &'a Path,
    harm: &'a Harm,
    before: Vec<u8>,
    /// Empty if the file is gone.
    after: Vec<u8>,
    image: SimDisk,
}

impl<'a> Case<'a> {
    /// `None` if the harm happens to change nothing.
    pub fn new(specimen: &'a Specimen, path: &'a Path, harm: &'a Harm) -> Option<Self> {
        let (before, after) = (specimen.bytes(path), harm.apply(specimen, path));
        let image = specimen.with_file(path, after.as_deref());
        let after = after.unwrap_or_default();
        (after != before).then_some(Self { specimen, path, harm, before, after, image })
    }

    /// Reads everything, and holds `verify` to what the reads met.
    pub fn check_reader(&self) -> Verdict {
        let options = self.specimen.setup.options(&self.image);
        let Some(index) = self.or_named(options.open_read_only(PATH))? else { return Ok(()) };
        let unreadable = self.check_reads(&index)?;
        let reported = match index.verify() {
            Err(Error::Damaged(all)) => all,
            other => other.map(|()| Vec::new())?,
        };
        ensure!(reported.iter().all(|damage| self.is_at(damage)), "false reports: {reported:?}");
        if !is_log(self.path) {
            self.check_each_page_is_reported(&reported)?;
        }
        self.check_keys_are_reported(&unreadable, &reported)
    }

    /// A refused opening changes nothing, and rewriting never gives damage a fresh checksum.
    pub fn check_writer(&self) -> Verdict {
        let image = self.image.fork();
        image.set_tracing(true);
        let options = self.specimen.setup.options(&image);
        let Some(index) = self.or_named(options.open(PATH))? else {
            let change = image.trace().into_iter().find(|call| call.kind.changes_state());
            ensure!(change.is_none(), "a refused opening made the call {change:?}");
            return Ok(());
        };
        self.or_named(index.compact())?;
        self.check_reads(&index).map(drop)
    }

    /// The copy is sound, and is the whole index unless the report says otherwise.
    pub fn check_salvage(&self) -> Verdict {
        let image = self.image.fork();
        image.remove_file(COPY_PATH);
        let options = self.specimen.setup.options(&image);
        let Some(report) = self.or_named(options.salvage(PATH, COPY_PATH, IfExists::Fail))? else {
            return Ok(());
        };
        let copy = options.open_read_only(COPY_PATH)?;
        copy.verify()?;
        let lacks_only_a_tail = report.missing_keys.is_empty()
            && report.missing_tables.is_empty()
            && report.missing_commits.len() == usize::from(report.dropped_torn_tail);
        if lacks_only_a_tail {
            self.check_state(Digest::of(&copy)?, report.dropped_torn_tail)?;
        }
        Ok(())
    }

    /// Returns the keys that cannot be read, each with its table.
    fn check_reads(&self, index: &HashIndex) -> Verdict<Vec<(&'a str, &'a Bytes)>> {
        let state = &self.specimen.state;
        if let Some(digest) = self.or_named(Digest::of(index))? {
            let dropped_tail = index.recovery().is_some_and(|found| found.dropped_torn_tail);
            self.check_state(digest, dropped_tail)?;
            if Some(&digest) != self.specimen.last_states.last() {
                return Ok(Vec::new());
            }
        }
        let mut unreadable = Vec::new();
        for (name, expected) in &state.tables {
            let table = index.open_any_table(name)?;
            ensure!(table.kind() == expected.kind, "a wrong kind");
            let len = self.or_named(table.len())?;
            ensure!(len.is_none_or(|len| len == expected.pairs.len() as u64), "a wrong length");
            for key in expected.pairs.iter().map(|(key, _)| key).collect::<BTreeSet<_>>() {
                match expected.check_lookup(&table, key) {
                    Err(Failure::Call(error)) => {
                        self.or_named::<()>(Err(error))?;
                        unreadable.push((name.as_str(), key));
                    }
                    other => other?,
                }
            }
        }
        Ok(unreadable)
    }

    /// Commits may go missing only where the harm took what vouched for them.
    fn check_state(&self, found: Digest, is_loss_reported: bool) -> Verdict {
        let states = &self.specimen.last_states;
        let last_write = self.specimen.last_write.clone().filter(|(path, _)| path == self.path);
        let may_lose = match last_write.filter(|(_, write)| self.changes(write.clone())) {
            None => 0,
            Some((_, write)) if self.changes(0..write.start) => states.len(),
            Some(_) => 1,
        };
        let lost = states.iter().rev().position(|state| *state == found);
        ensure!(
            lost.is_some_and(|lost| lost <= may_lose),
            "wrong contents; commits lost: {lost:?}"
        );
        // The other harms can leave a log that looks as if it had always ended there.
        let is_evident = matches!(self.harm, Harm::Flip { .. } | Harm::FlipInPages(_));
        ensure!(lost == Some(0) || is_loss_reported || !is_evident, "a commit was lost quietly");
        Ok(())
    }

    /// Only a damaged parent, which holds its checksum, may hide a damaged page.
    fn check_each_page_is_reported(&self, reported: &[Damage]) -> Verdict {
        for (bytes, alone) in &self.specimen.used {
            let page = bytes.start / PAGE_BYTES;
            // A crash, too, leaves one copy of the root a step behind.
            let may_be_sound = page < 2 && matches!(self.harm, Harm::RollBackPage(_));
            let accounts_for = |damage: &Damage| {
                damage.place == alone.place
                    || damage.affects.as_ref().zip(alone.affects.as_ref()).is_some_and(contains)
            };
            ensure!(
                !self.changes(bytes.clone()) || may_be_sound || reported.iter().any(accounts_for),
                "page {page}, which alone gives {alone:?}, is missing from {reported:?}"
            );
        }
        Ok(())
    }

    fn check_keys_are_reported(&self, keys: &[(&str, &Bytes)], reported: &[Damage]) -> Verdict {
        let sound_table = |name: &str| self.specimen.reader.open_any_table(name);
        // By their values, as a scan does not give the keys of a fingerprint table.
        let mut affected = BTreeSet::<Value>::new();
        for Affected { table, hashes, .. } in reported.iter().flat_map(|damage| &damage.affects) {
            let entries = sound_table(table)?.snapshot().iter_hashes(hashes.clone());
            entries.visit(|_, value| _ = affected.insert(value.into()))?;
        }
        for (table, key) in keys {
            let value = sound_table(table)?.values_of(key).next().expect("the key is there")?;
            let is_affected = affected.contains(&value);
            ensure!(is_affected, "{} is unreadable, and outside {reported:?}", key.escape_ascii());
        }
        Ok(())
    }

    fn changes(&self, bytes: Range<usize>) -> bool {
        self.before.get(bytes.clone()) != self.after.get(bytes)
    }

    fn is_at(&self, damage: &Damage) -> bool {
        damage.path == self.path
            && match damage.place {
                Place::Pages { first, count } => {
                    (first..first + count).any(|page| self.changes(page_bytes(page as usize)))
                }
                // The last bytes of a seal may be checked by the next write alone.
                Place::Log { offset } => !self.changes(0..offset.saturating_sub(8) as usize),
                _ => false,
            }
    }

    /// The answer, or `None` after an error that names the damaged place.
    fn or_named<T>(&self, result: hashindex::Result<T>) -> Verdict<Option<T>> {
        let Err(error) = &result else { return Ok(result.ok()) };
        let names_place = match error {
            Error::Damaged(all) => !all.is_empty() && all.iter().all(|damage| self.is_at(damage)),
            Error::Truncated { path, found_bytes, .. } => {
                path == self.path && *found_bytes == self.after.len() as u64
            }
            Error::NotAnIndex { .. } => self.after.is_empty(),
            _ => false,
        };
        ensure!(names_place, "this error does not name the place: {error}");
        Ok(None)
    }
}

fn contains((outer, inner): (&Affected, &Affected)) -> bool {
    outer.table == inner.table
        && outer.hashes.contains(inner.hashes.start())
        && outer.hashes.contains(inner.hashes.end())
}
