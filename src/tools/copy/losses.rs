//! What a copy does about a block that it cannot read.

use crate::model::damage::{Affected, Damage, Place};
use crate::model::error::{Error, Result};
use crate::pager::{PageReader, ValueRef};
use crate::tree::Gap;

pub(super) enum Losses {
    /// The copy fails.
    Refused,
    /// The copy goes on without what the block held.
    Listed(Vec<Damage>),
}

impl Losses {
    pub(super) fn note(&mut self, table: &str, gap: Gap) -> Result<()> {
        let Self::Listed(list) = self else { return Err(gap.cause) };
        let affects = Some(Affected { table: table.into(), hashes: gap.ranks });
        let damage = Damage { affects, ..as_damage(gap.cause, gap.block.place())? };
        if !list.last_mut().is_some_and(|last| extend(last, &damage)) {
            list.push(damage);
        }
        Ok(())
    }

    /// Reads a long value ahead if the copy may go on without it. Once its writing has begun, it can no
    /// longer be left out.
    pub(super) fn check_ahead(
        &self,
        pages: &PageReader,
        rank: u64,
        value: ValueRef,
    ) -> Result<(), Box<Gap>> {
        let gap = |cause| Gap { block: value, ranks: rank..=rank, cause }.into();
        match self {
            Self::Refused => Ok(()),
            Self::Listed(_) => pages.read_pieces(value, &mut |_| Ok(())).map_err(gap),
        }
    }

    pub(super) fn into_list(self) -> Vec<Damage> {
        match self {
            Self::Refused => Vec::new(),
            Self::Listed(list) => list,
        }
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
