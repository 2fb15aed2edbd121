//! A failure of every call, and a disk that fills up.
//!
//! The handle must name the cause, go on reading, and stop writing. The index is then reopened
//! without a power cut, while the cache may still hold bytes that the disk lacks.

use std::io::ErrorKind;
use std::path::Path;

use fastrand::Rng;
use hashindex::Error;
use hashindex::storage::sim::{Call, CallKind, Fault};

use crate::campaign::{Tally, run_seeds};
use crate::digest::Digest;
use crate::machine::{Machine, PAGE_BYTES, PATH, Scene, Setup, is_log, is_spill, is_witness};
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
    fn of_operation(seed: u64, rng: &mut Rng) -> Verdict<Self> {
        let mut machine = Machine::new(Setup::of_seed(seed), rng.u64(..));
        let (has_history, script) = Self::scripts().cycle().nth(seed as usize / 2).unwrap();
        if has_history {
            machine.run(&[Open, CreateTable, Grow, Grow])?;
            (0..3).try_for_each(|_| machine.perform(Operation::any(rng)))?;
        }
        Ok(Self { start: machine.scene(Open), script, seed: rng.u64(..) })
    }

    /// Each with whether it needs an index to start from.
    fn scripts() -> impl Iterator<Item = (bool, Vec<Operation>)> + Clone {
        (Operation::WHILE_OPEN.into_iter())
            .map(|operation| vec![Open, CommitFlushed, operation, CommitSynced])
            .chain([vec![Open, CommitFlushed, Close], vec![LoadNewFile], vec![Salvage]])
            .map(|script| (true, script))
            .chain([(false, vec![Open]), (false, vec![LoadNewFile])])
    }

    /// Recovery from a crash at any step.
    fn of_recovery(seed: u64, rng: &mut Rng) -> Verdict<Self> {
        let mut machine = Machine::new(Setup::of_seed(seed), rng.u64(..)).recording();
        machine.run(&Operation::script(5, rng))?;
        let scene = rng.choice(&machine.scenes).expect("every operation leaves a scene");
        let start = if rng.bool() { scene.clone() } else { scene.after_power_cut(rng) };
        Ok(Self { start, script: vec![Open], seed: rng.u64(..) })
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
    fail_each_call(&Trial::of_operation(seed, &mut rng)?, &mut rng, tally)?;
    fail_each_call(&Trial::of_recovery(seed, &mut rng)?, &mut rng, tally)
}

fn fail_each_call(trial: &Trial, rng: &mut Rng, tally: &mut Tally) -> Verdict {
    let mut unharmed = trial.machine();
    unharmed.run(&trial.script)?;
    for call in unharmed.disk.trace() {
        let faults = match call.kind {
            CallKind::Sync => &[Fault::Io, Fault::Partial, Fault::Partial][..],
            CallKind::Write => &[[Fault::NoSpace, Fault::Partial][rng.usize(..2)]],
            _ => &[Fault::Io],
        };
        for &fault in faults {
            fail_call(trial, call.step, fault, rng, tally)
                .context(|| format!("after {fault:?} at {call:?}, in {:?}", trial.script))?;
            tally.failed_calls += 1;
        }
    }
    for spare_pages in [0, 1, 3, rng.u64(4..12), rng.u64(12..40)] {
        fill_disk(trial, spare_pages, rng, tally)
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
        ensure!(may_go_unreported(&failed, &trial.script), "nobody was told of the failure");
    }
    if is_write(&failed) {
        check_writes_stopped(&mut machine, &failed)?;
    } else if stop.is_some_and(|stop| stop.operation != Open) {
        check_writes_go_on(&mut machine)?;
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

fn may_go_unreported(failed: &Call, script: &[Operation]) -> bool {
    match failed.kind {
        // Both end with their handle in any case.
        CallKind::Unlock | CallKind::Unpin => true,
        // Positioned reads stand in.
        CallKind::Map => true,
        // A witness that cannot be read says nothing.
        CallKind::Read if is_witness(failed) => true,
        // The load has failed already, for its duplicate.
        _ if is_spill(failed) => script.contains(&RefusedLoad),
        // A reader tries again, as the writer may have been in its way.
        CallKind::Read => script.contains(&ReadBeside),
        _ => false,
    }
}

fn is_write(call: &Call) -> bool {
    matches!(call.kind, CallKind::Write | CallKind::Sync)
        && (*call.path == *Path::new(PATH) || is_log(&call.path))
}

/// Once a write or a sync of the index or its log has failed, nothing more is written to either.
fn check_writes_stopped(machine: &mut Machine, failed: &Call) -> Verdict {
    if let Some(refusal) = machine.index.take().map(|index| index.insert("key", "value")) {
        ensure!(matches!(refusal, Err(Error::WritesStopped { .. })), "a write gave {refusal:?}");
    }
    let later = machine.disk.trace().into_iter().skip(failed.step as usize + 1).find(is_write);
    ensure!(later.is_none(), "the handle went on to {later:?}");
    Ok(())
}

/// A handle that takes writes after a failure is none the worse for it.
fn check_writes_go_on(machine: &mut Machine) -> Verdict {
    let Some(index) = machine.index.clone().filter(|index| index.sync().is_ok()) else {
        return Ok(());
    };
    machine.ledger.host_synced = u64::MAX;
    machine.ledger.settle_on(&index)?;
    machine.run(&[CommitSynced, Checkpoint, Read]).context(|| "on the same handle".into())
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
        if rng.u8(..4) == 0 {
            fail_a_sync_of_recovery(&mut machine, rng)?;
            tally.failed_calls += 1;
        }
    }
    machine.run(&[Open, CommitSynced])?;
    machine.disk.evict_clean_cache();
    machine.perform(Read).context(|| "after eviction".into())?;
    explore(&machine.scenes, &[Effort::LAST], rng, tally)
}

/// The disk that failed once may well fail again.
fn fail_a_sync_of_recovery(machine: &mut Machine, rng: &mut Rng) -> Verdict {
    let rehearsal = machine.disk.fork();
    rehearsal.set_tracing(true);
    let _index = machine.setup.options(&rehearsal).open_or_create(PATH)?;
    let syncs = rehearsal.trace().into_iter().filter(|call| call.kind.is_sync());
    let sync = rng.choice(syncs.collect::<Vec<_>>()).expect("opening syncs");
    rehearsal.cut_power_at(0);
    machine.disk.fail_at(sync.step, Fault::Partial);
    ensure!(matches!(machine.perform(Open), Err(Failure::Call(_))), "{sync:?} failed unnoticed");
    Ok(())
}

#[test]
fn any_call_may_fail_and_nothing_acknowledged_is_lost() {
    let tally = run_seeds(0..2 * Trial::scripts().count() as u64, sweep);
    let writes = Operation::WHILE_OPEN.into_iter().filter(|&kind| kind != CommitDeferred);
    for operation in writes.chain(Operation::OTHERS) {
        assert!(tally.failures_in.contains_key(&operation), "nothing failed in {operation:?}");
    }
    assert!(tally.full_disks > 0);
}
