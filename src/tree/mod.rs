//! Copy-on-write sorted trees: the shape of every bucket, large set, catalogue and B-tree.
//!
//! *Leaves* hold entries in the table's [order](crate::model::order). A *branch* lists its children,
//! each with a *separator*: a position at or below all in the child, and above all before it.
//! A bucket is one branch over its data pages. It grows deeper only while it waits to split, or
//! when hashes collide, so no set of keys makes an operation linear.
//!
//! Entries change in one way only: [`Merge`] streams a tree, with sorted edits, into a [`Builder`].

mod branch;
mod builder;
mod cursor;
mod guide;
mod leaf;
mod level;
mod listed;
mod lockstep;
mod lookup;
mod merge;
mod node;
mod ranked;
mod relocate;
mod search;
mod shortcut;
mod tags;
mod walk;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(crate) use builder::{Builder, Fill, Tally};
pub(crate) use cursor::{Cursor, Gap};
pub(crate) use guide::{Expect, Sizes};
pub(crate) use leaf::{Leaf, NotFound, Search, Stored};
pub(crate) use listed::{Lead, Listed, Place};
pub(crate) use lookup::{Fraction, part_at};
pub(crate) use merge::{Edits, Merge, NoEdits, Rewrite};
pub(crate) use node::{Entry, Node};
pub(crate) use relocate::relocate;
pub(crate) use shortcut::Shortcut;
pub(crate) use walk::{Flow, Stop, Visited, finished};

use crate::pager::BlockRef;

/// Points to a tree. The default is the empty tree.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub(crate) struct Tree {
    pub(crate) top: BlockRef,
    /// Zero when the top is a leaf.
    pub(crate) height: u8,
}

impl Tree {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.top.is_none()
    }
}
