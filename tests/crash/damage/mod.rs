//! Damage to an index or its log.

mod case;
mod harm;
mod specimen;

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use hashindex::ReadMode;

use self::case::Case;
use self::harm::Harm;
use self::specimen::{Ending, Specimen};
use crate::campaign::{Tally, run_seeds};
use crate::machine::{PAGE_BYTES, PATH, READ_MODES, Setup};
use crate::operations::Operation::{self, *};
use crate::verdict::{Context, OrPanic, Verdict};

const CASES_PER_SEED: usize = 320;

pub fn sweep(seed: u64, tally: &mut Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let ending = [Ending::Closed, Ending::KeptLog, Ending::Killed, Ending::Witnessed]
        [(seed + seed / 4) as usize % 4];
    let mut history = vec![Open, LoadNewTable, Grow];
    history.extend((0..8).map(|_| Operation::any(&mut rng)).chain([Grow]));
    let specimen = Specimen::new(Setup::of_seed(seed), &history, ending, rng.u64(..))?;
    for _ in 0..CASES_PER_SEED {
        let (path, harm) = Harm::any(&specimen, &mut rng);
        let Some(case) = Case::new(&specimen, &path, &harm) else { continue };
        let further_check = rng.u8(..8);
        let check = || {
            case.check_reader()?;
            match further_check {
                0 | 1 => case.check_writer(),
                2 => case.check_salvage(),
                _ => Ok(()),
            }
        };
        check().context(|| format!("{harm:?} in {path:?}, {ending:?}"))?;
        tally.damaged_files += 1;
    }
    Ok(())
}

#[test]
fn damage_gives_the_right_answer_or_names_the_place() {
    assert!(run_seeds(0..12, sweep).damaged_files > 1000);
}

fn flip_each_byte(read_mode: ReadMode) {
    let history = [Open, Transaction, Checkpoint, Transaction];
    let specimen = Specimen::new(Setup::new(read_mode), &history, Ending::Killed, 3).or_panic();
    let (log, last_write) = specimen.last_write.clone().unwrap();
    for (path, len) in [(Path::new(PATH), specimen.bytes(PATH).len()), (&log, last_write.end)] {
        for offset in 0..len {
            let harm = Harm::Flip { offset, bits: 1 << (offset % 8) };
            let case = Case::new(&specimen, path, &harm).unwrap();
            case.check_reader().context(|| format!("{harm:?} in {path:?}")).or_panic();
        }
    }
}

#[test]
fn no_flipped_byte_gives_a_wrong_answer_through_a_map() {
    flip_each_byte(ReadMode::Mapped);
}

#[test]
fn no_flipped_byte_gives_a_wrong_answer_by_position() {
    flip_each_byte(ReadMode::Positioned);
}

#[test]
fn the_affected_hashes_are_exactly_those_of_the_unreadable_keys() {
    for setup in READ_MODES.map(Setup::new) {
        let specimen =
            Specimen::new(setup, &[Open, Grow, Grow, Grow], Ending::Closed, 5).or_panic();
        let mut ranges = BTreeSet::new();
        for (used, damage) in &specimen.used {
            let Some(affected) = &damage.affects else { continue };
            let harm = match used.len() {
                PAGE_BYTES => Harm::ZeroPage(used.start / PAGE_BYTES),
                _ => Harm::Flip { offset: used.start, bits: 1 },
            };
            let bytes = harm.apply(&specimen, PATH.as_ref());
            let image = specimen.with_file(PATH.as_ref(), bytes.as_deref());
            let index = setup.options(&image).open_read_only(PATH).unwrap();
            let sound = specimen.reader.snapshot();
            let keys = |entries: hashindex::Iter| entries.map(|entry| entry.unwrap().0);
            let unreadable = keys(sound.iter()).filter(|key| index.get(key).is_err());
            assert!(unreadable.eq(keys(sound.iter_hashes(affected.hashes.clone()))), "{damage}");
            ranges.insert(affected.hashes.clone().into_inner());
        }
        assert!(ranges.len() > 5, "{ranges:?}");
    }
}
