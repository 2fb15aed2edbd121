//! A power cut after every call that changes the disk, and more crashes in what follows.

use fastrand::Rng;
use hashindex::storage::sim::CallKind;
use hashindex::{Checkpoints, HashIndex};

use crate::campaign::{Tally, run_seeds};
use crate::machine::{Machine, PATH, READ_MODES, Scene, Setup, is_log};
use crate::operations::Operation::{self, *};
use crate::verdict::{Context, OrPanic, Verdict};

/// How hard to look at the scenes of one life of the process.
#[derive(Clone, Copy)]
pub struct Effort {
    pub cuts_per_scene: usize,
    /// One scene in this many is the start of another life, if there is an effort for that.
    pub follow_one_in: usize,
    /// How many operations that life has after its opening.
    pub next_script_len: usize,
}

impl Effort {
    pub const LAST: Self = Self { cuts_per_scene: 1, follow_one_in: 1, next_script_len: 0 };
}

/// Crashes at each scene. `efforts` has one item for this life, and one for each later one.
pub fn explore(scenes: &[Scene], efforts: &[Effort], rng: &mut Rng, tally: &mut Tally) -> Verdict {
    let [effort, later_efforts @ ..] = efforts else { return Ok(()) };
    for scene in scenes {
        // After a sync, little is left to chance.
        let is_settled = scene.call.as_ref().is_some_and(|call| call.kind.is_sync());
        for _ in 0..if is_settled { 1 } else { effort.cuts_per_scene } {
            scene.check_power_cut(rng)?;
            tally.power_cuts += 1;
            *tally.cuts_in.entry(scene.operation).or_default() += 1;
        }
        tally.sync_sites.extend(scene.call.as_ref().and_then(|call| call.caller));
        if scene.call.is_none() {
            scene.check_kill(rng)?;
            tally.kills += 1;
        }
        if !later_efforts.is_empty() && rng.usize(..effort.follow_one_in) == 0 {
            let is_kill = rng.bool();
            let Scene { disk, ledger, .. } =
                if is_kill { scene.clone() } else { scene.after_power_cut(rng) };
            let mut machine =
                Machine::on(disk.fork(), ledger, scene.setup, rng.u64(..)).recording();
            (machine.run(&Operation::script(effort.next_script_len, rng)))
                .and_then(|()| explore(&machine.scenes, later_efforts, rng, tally))
                .context(|| {
                    format!(
                        "in the life after a {} {scene}",
                        if is_kill { "kill" } else { "power cut" }
                    )
                })?;
        }
    }
    Ok(())
}

pub fn sweep(seed: u64, tally: &mut Tally) -> Verdict {
    sweep_with(Setup::of_seed(seed), seed, tally)
}

pub fn sweep_with(setup: Setup, seed: u64, tally: &mut Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let mut machine = Machine::new(setup, rng.u64(..)).recording();
    machine.disk.set_short_io(seed % 5 == 4);
    // Chance alone would seldom fill a table, empty it, and then close.
    let script = match seed % 7 {
        0 => vec![Open, Grow, Grow, Grow, Checkpoint, Purge, Checkpoint],
        1 => [&[Open][..], &[LoadNewTable; 4], &[Grow; 2], &[DropTable; 4]].concat(),
        _ => Operation::script(16, &mut rng),
    };
    for operation in script.into_iter().chain([Close]) {
        let before = Shape::of(&machine)?;
        machine.perform(operation).context(|| format!("in {operation:?}"))?;
        let after = Shape::of(&machine)?;
        if let (Some(before), Some(after)) = (before.buckets, after.buckets)
            && operation != ClearTable
        {
            tally.splits += u64::from(after.saturating_sub(before));
            tally.merges += u64::from(before.saturating_sub(after));
        }
        tally.shrinking_closes += u64::from(operation == Close && after.bytes < before.bytes);
    }
    tally.reused_logs +=
        machine.scenes.array_windows().filter(|pair| reuses_log(pair)).count() as u64;
    let efforts = [
        Effort { cuts_per_scene: 3, follow_one_in: 10, next_script_len: 2 },
        Effort { cuts_per_scene: 2, follow_one_in: 25, next_script_len: 0 },
        Effort::LAST,
    ];
    explore(&machine.scenes, &efforts, &mut rng, tally)
}

/// With checkpoints in their thread. The seed fixes the operations, but not how they interleave.
pub fn sweep_in_background(seed: u64, tally: &mut Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let mut machine = Machine::new(Setup::of_seed(seed), rng.u64(..));
    machine.checkpoints = Checkpoints::Background;
    let mut machine = machine.recording();
    machine.perform(Open)?;
    for _ in 0..5 {
        machine.run(&[Grow, CommitSynced, Operation::any(&mut rng), Operation::any(&mut rng)])?;
    }
    machine.perform(Close)?;
    explore(&machine.scenes, &[Effort::LAST], &mut rng, tally)
}

/// Enough of an index to tell that a run reached splits, merges and shrinking.
struct Shape {
    buckets: Option<u32>,
    bytes: usize,
}

impl Shape {
    fn of(machine: &Machine) -> Verdict<Self> {
        let stats = machine.index.as_ref().map(HashIndex::stats).transpose()?;
        let bytes = machine.disk.read_file(PATH).map_or(0, |bytes| bytes.len());
        Ok(Self { buckets: stats.map(|stats| stats.buckets), bytes })
    }
}

/// Whether the second call writes a header into a log that the first did not create.
fn reuses_log([first, second]: &[Scene; 2]) -> bool {
    first.call.as_ref().is_none_or(|call| call.kind != CallKind::Create)
        && second.call.as_ref().is_some_and(|call| {
            is_log(&call.path) && call.range.as_ref().is_some_and(|range| range.start == 0)
        })
}

#[test]
fn a_power_cut_at_any_step_leaves_a_prefix_with_every_synced_commit() {
    let tally = run_seeds(0..16, sweep);
    for operation in Operation::WHILE_OPEN.into_iter().chain(Operation::OTHERS) {
        assert!(tally.cuts_in.contains_key(&operation), "no seed has {operation:?}");
    }
    let rare_events = [tally.splits, tally.merges, tally.reused_logs, tally.shrinking_closes];
    assert!(!rare_events.contains(&0), "{tally}");
}

#[test]
fn commits_beside_a_background_checkpoint_survive_a_power_cut_at_any_step() {
    assert!(run_seeds(0..8, sweep_in_background).power_cuts > 500);
}

#[test]
fn recovery_survives_a_crash_at_each_of_its_steps_twice_over() {
    for read_mode in READ_MODES {
        let mut machine = Machine::new(Setup::new(read_mode), 1);
        machine.run(&[Open, Grow, CommitSynced]).unwrap();
        let mut machine = machine.recording();
        machine.run(&[CommitFlushed, CreateTable, CommitFlushed]).unwrap();
        let (mut rng, mut tally) = (Rng::with_seed(2), Tally::default());
        explore(&machine.scenes, &[Effort::LAST; 3], &mut rng, &mut tally).or_panic();
        assert!(tally.cuts_in[&Open] > 500, "{tally}");
    }
}
