//! A sound index to damage, and what is known of it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashindex::storage::sim::SimDisk;
use hashindex::{Damage, Error, HashIndex, PageRole};

use super::harm::{Harm, page_bytes};
use crate::common::OnDisk;
use crate::common::model::State;
use crate::digest::Digest;
use crate::machine::{Machine, PAGE_BYTES, PATH, Setup, erase_witness, is_log};
use crate::operations::Operation::{self, *};
use crate::verdict::{Verdict, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Closed,
    /// The root vouches for the whole log.
    KeptLog,
    /// Each synced write to the log is vouched for by the next alone, as after a power cut.
    Killed,
    /// The witness vouches for the whole log.
    Witnessed,
}

pub struct Specimen {
    pub setup: Setup,
    pub disk: SimDisk,
    /// The same index some operations before.
    pub earlier: SimDisk,
    /// The log of another index.
    pub foreign_log: Vec<u8>,
    pub state: Arc<State>,
    /// The states that no root vouches for, oldest first. The last is `state`.
    pub last_states: Vec<Digest>,
    /// The one write to the log that nothing vouches for.
    pub last_write: Option<(PathBuf, Range<usize>)>,
    /// Bytes in use, and what is reported when they alone are damaged. They are a whole page, or one
    /// byte in a page of long values, which may hold several and have dead cells between them.
    pub used: Vec<(Range<usize>, Damage)>,
    pub reader: HashIndex,
}

impl Specimen {
    /// `history` opens the index, and leaves it open.
    pub fn new(setup: Setup, history: &[Operation], ending: Ending, seed: u64) -> Verdict<Self> {
        let mut machine = Machine::new(setup, seed);
        let (first_half, second_half) = history.split_at(history.len().div_ceil(2));
        machine.run(first_half)?;
        let earlier = machine.disk.fork();
        machine.run(second_half)?;
        machine.perform(Sync)?;

        let mut last_states = vec![machine.ledger.latest().digest()];
        let mut last_write = None;
        match ending {
            Ending::Killed | Ending::Witnessed => {
                machine = Machine::on(machine.disk.fork(), machine.ledger.clone(), setup, seed);
                machine.perform(Open)?;
                while last_states.len() < 4 || last_write.is_none() {
                    last_write = commit_and_find_write(&mut machine)?;
                    last_states.push(machine.ledger.latest().digest());
                }
            }
            Ending::Closed | Ending::KeptLog => {
                let options = machine.options().keep_log(ending == Ending::KeptLog);
                machine.disk = machine.disk.fork();
                options.on_disk(machine.disk.clone()).open(PATH)?.close()?;
            }
        }
        let disk = machine.disk.fork();
        match ending {
            Ending::Killed => erase_witness(&disk),
            _ => last_write = None,
        }
        let mut specimen = Self {
            reader: setup.options(&disk.fork()).open_read_only(PATH)?,
            setup,
            disk,
            earlier,
            foreign_log: foreign_log(setup, !seed)?,
            state: machine.ledger.latest().clone(),
            last_states,
            last_write,
            used: Vec::new(),
        };
        specimen.find_used_pages()?;
        Ok(specimen)
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.disk.read_file(path).expect("the specimen has this file")
    }

    /// A copy of the disk in which the file at `path` holds `bytes`, or is gone.
    pub fn with_file(&self, path: &Path, bytes: Option<&[u8]>) -> SimDisk {
        let image = self.disk.fork();
        match bytes {
            Some(bytes) => image.replace_file(path, bytes),
            None => _ = image.remove_file(path),
        }
        image
    }

    /// Damages each page in turn. As many must be reported as the free map leaves in use.
    fn find_used_pages(&mut self) -> Verdict {
        let stats = self.reader.stats()?;
        let mut lent = BTreeSet::new();
        for page in 0..stats.pages as usize {
            let role = self.reader.inspect_page(page as u32)?.role;
            lent.extend((role == PageRole::Lent).then_some(page));
            if !matches!(role, PageRole::LongValue | PageRole::Lent) {
                self.try_harm(page_bytes(page), Harm::FlipInPages(vec![page]))?;
                continue;
            }
            // Each long value that reaches into the page has one of these bytes.
            for offset in page_bytes(page).step_by(768).chain([page_bytes(page).end - 1]) {
                self.try_harm(offset..offset + 1, Harm::Flip { offset, bits: 1 })?;
            }
        }
        let pages =
            BTreeSet::from_iter(self.used.iter().map(|(bytes, _)| bytes.start / PAGE_BYTES));
        // A lent page counts as free, whether or not a log points to it.
        let (reported, used) = ((&pages - &lent).len() as u64, stats.pages - stats.free_pages);
        ensure!(reported == used, "of {used} pages in use, damage is reported in {reported}");
        Ok(())
    }

    /// Takes `bytes` to be in use if `harm` to them is reported.
    fn try_harm(&mut self, bytes: Range<usize>, harm: Harm) -> Verdict {
        let harmed = harm.apply(self, PATH.as_ref());
        let options = self.setup.options(&self.with_file(PATH.as_ref(), harmed.as_deref()));
        match options.open_read_only(PATH).and_then(|index| index.verify()) {
            Err(Error::Damaged(mut all)) => {
                ensure!(all.len() == 1, "damage to {bytes:?} is reported as {all:?}");
                self.used.push((bytes, all.remove(0)));
                Ok(())
            }
            other => Ok(other?),
        }
    }
}

fn commit_and_find_write(machine: &mut Machine) -> Verdict<Option<(PathBuf, Range<usize>)>> {
    machine.disk.set_tracing(true);
    let first_step = machine.disk.steps();
    machine.perform(CommitSynced)?;
    let calls = machine.disk.trace().into_iter().filter(|call| call.step >= first_step);
    let mut writes = calls.filter(|call| call.kind.changes_state() && is_log(&call.path));
    Ok(writes.find_map(|call| {
        let range = call.range.filter(|range| range.start > 0)?;
        Some((call.path.to_path_buf(), range.start as usize..range.end as usize))
    }))
}

fn foreign_log(setup: Setup, seed: u64) -> Verdict<Vec<u8>> {
    let mut machine = Machine::new(setup, seed);
    machine.run(&[Open, Grow, Sync])?;
    let log = machine.disk.files().into_iter().find(|path| is_log(path));
    Ok(log.and_then(|log| machine.disk.read_file(log)).expect("a commit makes a log"))
}
