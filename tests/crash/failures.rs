//! A failure of every call, and a disk that fills up.
//!
//! The handle must name the cause, go on reading, and stop writing. The index is then reopened
//! without a power cut, while the cache may still hold bytes that the disk lacks.

use std::io::ErrorKind;

use fastrand::Rng;
use hashindex::storage::sim::{Call, CallKind, Fault};
use hashindex::{Error, HashIndex};

use crate::campaign::{Tally, run_seeds};
use crate::machine::{Machine, PAGE_BYTES, PATH, Scene, Setup};
use crate::model::Digest;
use crate::operations::Operation::{self, *};
use crate::power_cuts::{Effort, explore};
use crate::verdict::{Context, Failure, Verdict, ensure};

/// A script that can be run again and again from the same start.
struct Trial {
    start: Scene,
    script: Vec<Operation>,
    seed: u64,
}

impl Trial {
    /// Each pair of seeds, one for each read mode, is built around the next kind of operation.
    fn new(seed: u64, rng: &mut Rng) -> Verdict<Self> {
        let mut machine = Machine::new(Setup::of_seed(seed), rng.u64(..));
        let of_old_index = (Operation::WHILE_OPEN.into_iter())
            .map(|operation| vec![Open, CommitFlushed, operation, CommitSynced])
            .chain([vec![Open, CommitFlushed, Close], vec![LoadNewFile], vec![Salvage]]);
        let scripts = of_old_index.map(|script| (true, script));
        let scripts: Vec<_> =
            scripts.chain([(false, vec![Open]), (false, vec![LoadNewFile])]).collect();
        let (has_history, script) = scripts[seed as usize / 2 % scripts.len()].clone();
        if has_history {
            machine.run(&[Open, CreateTable, Grow, Grow])?;
            (0..3).try_for_each(|_| machine.perform(Operation::any(rng)))?;
        }
        Ok(Self { start: machine.scene(Open), script, seed: rng.u64(..) })
    }

    fn machine(&self) -> Machine {
        let Scene { disk, ledger, setup, .. } = &self.start;
        let machine = Machine::on(disk.fork(), ledger.clone(), *setup, self.seed);
        machine.disk.set_tracing(true);
        machine
    }

    /// Runs until an operation fails.
    fn run(&self, machine: &mut Machine) -> Verdict<Option<Stop>> {
        for &operation in &self.script {
            let before = machine.ledger.latest().digest();
            match machine.perform(operation) {
                Err(Failure::Call(error)) => return Ok(Some(Stop { operation, error, before })),
                other => other?,
            }
        }
        Ok(None)
    }
}

struct Stop {
    operation: Operation,
    error: Error,
    /// The state that the last successful operation left.
    before: Digest,
}

pub fn sweep(seed: u64, tally: &mut Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let trial = Trial::new(seed, &mut rng)?;
    let mut unharmed = trial.machine();
    unharmed.run(&trial.script)?;
    for call in unharmed.disk.trace() {
        let faults = match call.kind {
            CallKind::Sync => &[Fault::Io, Fault::Partial, Fault::Partial][..],
            CallKind::Write => &[[Fault::NoSpace, Fault::Partial][rng.usize(..2)]],
            _ => &[Fault::Io],
        };
        for &fault in faults {
            fail_call(&trial, call.step, fault, &mut rng, tally)
                .context(|| format!("after {fault:?} at {call:?}, in {:?}", trial.script))?;
            tally.failed_calls += 1;
        }
    }
    for spare_pages in [0, 1, 3, rng.u64(4..12), rng.u64(12..40)] {
        fill_disk(&trial, spare_pages, &mut rng, tally)
            .context(|| format!("with room for {spare_pages} pages, in {:?}", trial.script))?;
    }
    Ok(())
}

fn fail_call(trial: &Trial, step: u64, fault: Fault, rng: &mut Rng, tally: &mut Tally) -> Verdict {
    let mut machine = trial.machine();
    machine.disk.fail_at(step, fault);
    let stop = trial.run(&mut machine)?;
    let (failed, aftermath) =
        (machine.disk.trace().swap_remove(step as usize), machine.scene(Open));
    if let Some(stop) = &stop {
        let cause = if fault == Fault::NoSpace { ErrorKind::StorageFull } else { ErrorKind::Other };
        check_stopped(&machine, stop, cause)?;
        *tally.failures_in.entry(stop.operation).or_default() += 1;
    } else {
        // Both end with the file's handle in any case.
        let is_harmless = matches!(failed.kind, CallKind::Unlock | CallKind::Unpin);
        ensure!(is_harmless, "nobody was told of the failure");
    }
    if let Some(index) = machine.index.take() {
        check_writes_stopped(&machine, index, &failed)?;
    }
    reopen(aftermath, failed.kind.changes_state(), rng, tally)
}

fn fill_disk(trial: &Trial, spare_pages: u64, rng: &mut Rng, tally: &mut Tally) -> Verdict {
    let mut machine = trial.machine();
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + spare_pages * PAGE_BYTES as u64));
    let Some(stop) = trial.run(&mut machine)? else { return Ok(()) };
    check_stopped(&machine, &stop, ErrorKind::StorageFull)?;
    tally.full_disks += 1;
    machine.index = None;
    machine.disk.set_capacity(None);
    reopen(machine.scene(Open), true, rng, tally)
}

/// The error names its cause, and reads see the failed operation wholly or not at all.
fn check_stopped(machine: &Machine, stop: &Stop, cause: ErrorKind) -> Verdict {
    let is_listed_loss =
        stop.operation == Salvage && stop.error.to_string().contains("cannot read");
    ensure!(
        stop.error.io_kind() == Some(cause) || is_listed_loss,
        "the error hides its cause: {}",
        stop.error
    );
    if let Some(index) = machine.index.as_ref().filter(|_| stop.operation != Open) {
        // What a failed sync did not store, the cache may forget at any time.
        machine.disk.evict_clean_cache();
        let found = Digest::of(index)?.contents;
        let allowed = [stop.before, machine.ledger.latest().digest()];
        ensure!(allowed.iter().any(|digest| digest.contents == found), "reads went wrong");
    }
    Ok(())
}

/// Once a write or a sync of the index or its log has failed, nothing more is written to either.
fn check_writes_stopped(machine: &Machine, index: HashIndex, failed: &Call) -> Verdict {
    let is_write = |call: &Call| {
        matches!(call.kind, CallKind::Write | CallKind::Sync)
            && call.path.to_string_lossy().starts_with(PATH)
    };
    if is_write(failed) {
        let refusal = index.insert("key", "value");
        ensure!(matches!(refusal, Err(Error::WritesStopped { .. })), "a write gave {refusal:?}");
        drop(index);
        let later = machine.disk.trace().into_iter().skip(failed.step as usize + 1).find(is_write);
        ensure!(later.is_none(), "the handle went on to {later:?}");
    }
    Ok(())
}

/// Recovers on the same cache, and then loses it: by eviction, and by a cut at every step.
fn reopen(failed: Scene, is_cache_suspect: bool, rng: &mut Rng, tally: &mut Tally) -> Verdict {
    let (disk, mut ledger) = (failed.disk, failed.ledger);
    disk.set_tracing(false);
    if rng.u8(..4) == 0 {
        disk.evict_clean_cache();
        ledger = ledger.without_cache();
    }
    let mut machine = Machine::on(disk, ledger, failed.setup, rng.u64(..));
    if is_cache_suspect {
        machine = machine.recording();
    }
    machine.run(&[Open, CommitSynced])?;
    machine.disk.evict_clean_cache();
    machine.perform(Read).context(|| "after eviction".into())?;
    explore(&machine.scenes, &[Effort::LAST], rng, tally)
}

#[test]
fn any_call_may_fail_and_nothing_acknowledged_is_lost() {
    let tally = run_seeds(0..46, sweep);
    let writes = Operation::WHILE_OPEN.into_iter().filter(|&kind| kind != CommitDeferred);
    for operation in writes.chain(Operation::OTHERS) {
        assert!(tally.failures_in.contains_key(&operation), "nothing failed in {operation:?}");
    }
    assert!(tally.full_disks > 0);
}
