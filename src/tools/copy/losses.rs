//! What a salvage does about a block that it cannot read.

use std::cell::RefCell;

use crate::model::damage::{Affected, Damage, Place};
use crate::model::error::{Error, Result};
use crate::tree::Gap;

/// What a salvage has gone on without.
pub(super) struct Losses(pub(super) RefCell<Vec<Damage>>);

impl Losses {
    pub(super) fn note(&self, table: &str, gap: Gap) -> Result<()> {
        let affects = Some(Affected { table: table.into(), hashes: gap.ranks });
        let damage = Damage { affects, ..as_damage(gap.cause, gap.block.place())? };
        let mut list = self.0.borrow_mut();
        if !list.last_mut().is_some_and(|last| extend(last, &damage)) {
            list.push(damage);
        }
        Ok(())
    }
}

/// Takes a failure to read `place` for damage there, and passes on any other.
pub(super) fn as_damage(error: Error, place: Place) -> Result<Damage> {
    let problem = "the disk cannot read it";
    match error {
        Error::Damaged(found) if !found.is_empty() => Ok(found[0].clone()),
        Error::Io { operation: "read", path, .. } => {
            Ok(Damage { path, place, problem, affects: None })
        }
        _ => Err(error),
    }
}

/// Has `last` cover `next` too, if their pages adjoin and their hashes do.
fn extend(last: &mut Damage, next: &Damage) -> bool {
    let (Place::Pages { first, count }, Place::Pages { first: next_first, count: next_count }) =
        (last.place, next.place)
    else {
        return false;
    };
    let hashes_adjoin = last.affects.as_ref().zip(next.affects.as_ref()).is_some_and(|(a, b)| {
        a.table == b.table && a.hashes.end().saturating_add(1) >= *b.hashes.start()
    });
    let adjoins = hashes_adjoin
        && last.problem == next.problem
        && (first..=first.saturating_add(count)).contains(&next_first);
    if adjoins {
        let count = count.max((next_first - first).saturating_add(next_count));
        last.place = Place::Pages { first, count };
        last.widen_to(next);
    }
    adjoins
}
