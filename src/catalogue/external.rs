//! What an entry's value stands for: bytes or a set, in the leaf or outside it.
//!
//! | Table | In the leaf | External |
//! |---|---|---|
//! | one value | the value | a [`BlockRef`] to the value |
//! | sets | `(len:varint member)*`, in order | a [`LargeSet`], whose keys are the members |

use std::borrow::Cow;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::error::Result;
use crate::order::{Order, Span, same_bytes};
use crate::pager::{BlockRef, Pager, Pages, Zone};
use crate::record::take_varint;
use crate::tree::{self, Flow, Stored, Tree};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct LargeSet {
    pub(crate) tree: Tree,
    pub(crate) count: U64,
}

/// A pointer of the wrong size points to nothing, which fails when it is read.
pub(crate) fn long_value_block(pointer: &[u8]) -> BlockRef {
    BlockRef::read_from_bytes(pointer).unwrap_or_default()
}

#[inline(always)]
pub(crate) fn read_value<'a>(pages: &'a Pages, stored: Stored<'a>) -> Result<Cow<'a, [u8]>> {
    if stored.is_external { read_long_value(pages, &stored.bytes) } else { Ok(stored.bytes) }
}

#[inline(never)]
fn read_long_value<'a>(pages: &'a Pages, pointer: &[u8]) -> Result<Cow<'a, [u8]>> {
    pages.read_long(long_value_block(pointer))
}

#[derive(Clone, Copy)]
pub(crate) enum Set<'a> {
    Small(&'a [u8]),
    Large(LargeSet),
}

impl<'a> Set<'a> {
    pub(crate) const EMPTY: Self = Self::Small(&[]);

    #[inline]
    pub(crate) fn new(value: &'a [u8], is_external: bool) -> Self {
        match is_external {
            true => LargeSet::read_from_bytes(value).map_or(Self::EMPTY, Self::Large),
            false => Self::Small(value),
        }
    }

    #[inline]
    pub(crate) fn of(stored: Option<&'a Stored<'_>>) -> Self {
        stored.map_or(Self::EMPTY, |stored| Self::new(&stored.bytes, stored.is_external))
    }

    #[inline]
    pub(crate) fn small_members(mut bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let len = take_varint(&mut bytes)?;
            bytes.split_off(..len as usize)
        })
    }

    #[inline]
    pub(crate) fn count(self) -> u64 {
        match self {
            Self::Small(bytes) => Self::small_members(bytes).count() as u64,
            Self::Large(set) => set.count.get(),
        }
    }

    pub(crate) fn contains(self, pages: &Pages, member: &[u8]) -> Result<bool> {
        match self {
            Self::Small(bytes) => Ok(Self::small_members(bytes).any(|m| same_bytes(m, member))),
            Self::Large(set) => Ok(set.tree.find(pages, Order::Bytes, member)?.is_some()),
        }
    }

    /// Visits the members from `first` on.
    #[inline]
    pub(crate) fn scan(
        self,
        pages: &Pages,
        first: &[u8],
        visit: &mut impl FnMut(&[u8]) -> Flow,
    ) -> Flow {
        match self {
            Self::Small(bytes) => {
                Self::small_members(bytes).skip_while(|m| *m < first).try_for_each(visit)
            }
            Self::Large(set) => {
                let wanted = Span { start: Order::Bytes.position(first), end: None };
                set.tree.scan(pages, Order::Bytes, Span::ALL, wanted, &mut |entry| {
                    visit(entry.pair.key())
                })
            }
        }
    }
}

/// Frees what an external value points to.
pub(super) fn free_external(
    pages: &Pages,
    pager: &mut Pager,
    holds_sets: bool,
    pointer: &[u8],
) -> Result<()> {
    match Set::new(pointer, true) {
        Set::Large(set) if holds_sets => {
            return free_tree(pages, pager, false, set.tree, Span::ALL);
        }
        _ => pager.free(long_value_block(pointer)),
    }
    Ok(())
}

/// Frees a tree with all that its entries point to.
pub(crate) fn free_tree(
    pages: &Pages,
    pager: &mut Pager,
    holds_sets: bool,
    tree: Tree,
    span: Span<'_>,
) -> Result<()> {
    tree.walk(pages, span, &mut |node| {
        let page = node.page?;
        pager.free(node.tree.root);
        for index in 0..if page.has_slots() { page.len() } else { 0 } {
            let entry = page.entry(index).ok_or_else(|| pages.malformed(node.tree.root))?;
            if entry.is_external {
                free_external(pages, pager, holds_sets, entry.pair.value())?;
            }
        }
        Ok(true)
    })
}

/// Moves a tree, with all that its entries point to, out of `zone`.
pub(super) fn relocate(
    tree: Tree,
    span: Span<'_>,
    holds_sets: bool,
    pages: &Pages,
    pager: &mut Pager,
    zone: Zone,
) -> Result<Tree> {
    tree::relocate(tree, span, pages, pager, zone, &mut |pager, pointer| {
        if let Set::Large(set) = Set::new(pointer, holds_sets) {
            let tree = relocate(set.tree, Span::ALL, false, pages, pager, zone)?;
            return Ok((tree != set.tree).then(|| LargeSet { tree, ..set }.as_bytes().to_vec()));
        }
        let block = long_value_block(pointer);
        if !zone.moves(block, &mut pager.space) {
            return Ok(None);
        }
        pager.free(block);
        Ok(Some(pager.copy(pages, block)?.as_bytes().to_vec()))
    })
}
