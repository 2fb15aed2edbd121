//! What an entry's value stands for: bytes or a set, in the leaf or outside it.
//!
//! | Table | In the leaf | External |
//! |---|---|---|
//! | one value | the value | a [`ValueRef`] to the value |
//! | sets | `(len:varint member)*`, in order | a [`LargeSet`], whose keys are the members |

use std::borrow::Cow;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::walk::{EachBlock, Walk};
use crate::model::damage::Place;
use crate::model::error::{Error, Result};
use crate::model::order::{Order, Span, same_bytes};
use crate::model::record::take_varint;
use crate::pager::{PageReader, PageWriter, ValueRef, Zone};
use crate::tree::{self, Entry, Flow, Stored, Tree};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct LargeSet {
    pub(crate) tree: Tree,
    pub(crate) count: U64,
}

#[inline(always)]
pub(crate) fn read_value<'a>(pages: &'a PageReader, stored: Stored<'a>) -> Result<Cow<'a, [u8]>> {
    if stored.is_external { read_long_value(pages, &stored.bytes) } else { Ok(stored.bytes) }
}

#[inline(never)]
fn read_long_value<'a>(pages: &'a PageReader, pointer: &[u8]) -> Result<Cow<'a, [u8]>> {
    pages.read_long(ValueRef::parse(pointer))
}

#[derive(Clone, Copy)]
pub(crate) enum Set<'a> {
    Small(&'a [u8]),
    Large(LargeSet),
}

impl<'a> Set<'a> {
    pub(crate) const EMPTY: Self = Self::Small(&[]);

    /// For telling a large set from other values. It does not notice a malformed one.
    #[inline]
    pub(crate) fn new(value: &'a [u8], is_external: bool) -> Self {
        match is_external {
            true => LargeSet::read_from_bytes(value).map_or(Self::EMPTY, Self::Large),
            false => Self::Small(value),
        }
    }

    /// The set that an entry of a multimap holds. No stored set is empty.
    #[inline]
    pub(crate) fn read(pages: &PageReader, value: &'a [u8], is_external: bool) -> Result<Self> {
        match Self::new(value, is_external) {
            Self::Small([]) => Err(malformed_set(pages)),
            Self::Large(set) if set.tree.is_empty() || set.count == 0 => Err(malformed_set(pages)),
            set => Ok(set),
        }
    }

    #[inline]
    pub(crate) fn of(pages: &PageReader, stored: Option<&'a Stored<'_>>) -> Result<Self> {
        stored.map_or(Ok(Self::EMPTY), |found| Self::read(pages, &found.bytes, found.is_external))
    }

    /// Ends early at a malformed member, so it is for sets that were counted or checked.
    #[inline]
    pub(crate) fn small_members(mut bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || take_member(&mut bytes))
    }

    #[inline]
    pub(crate) fn count(self, pages: &PageReader) -> Result<u64> {
        match self {
            Self::Small(bytes) => {
                let mut count = 0;
                try_for_each_member(pages, bytes, |_| {
                    count += 1;
                    Ok(())
                })
                .map(|()| count)
            }
            Self::Large(set) => Ok(set.count.get()),
        }
    }

    pub(crate) fn contains(self, pages: &PageReader, member: &[u8]) -> Result<bool> {
        match self {
            Self::Small(mut bytes) => {
                while !bytes.is_empty() {
                    let next = take_member(&mut bytes).ok_or_else(|| malformed_set(pages))?;
                    if same_bytes(next, member) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Self::Large(set) => Ok(set.tree.find(pages, Order::Bytes, member)?.is_some()),
        }
    }

    /// Visits the members from `first` on.
    #[inline]
    pub(crate) fn scan(
        self,
        pages: &PageReader,
        first: &[u8],
        visit: &mut impl FnMut(&[u8]) -> Flow,
    ) -> Flow {
        match self {
            Self::Small(bytes) => try_for_each_member(pages, bytes, |member| {
                if first.is_empty() || member >= first { visit(member) } else { Ok(()) }
            }),
            Self::Large(set) => {
                let start = Order::Bytes.position(first);
                set.tree.scan(pages, Order::Bytes, (Span::ALL, start), &mut |entry| {
                    visit(entry.pair.key())
                })
            }
        }
    }
}

/// Whether an entry's value has one of the forms that its table allows.
pub(crate) fn makes_sense(entry: Entry<'_>, holds_sets: bool) -> bool {
    let value = entry.pair.value();
    if !holds_sets {
        return !entry.is_external || ValueRef::read_from_bytes(value).is_ok();
    }
    match Set::new(value, entry.is_external) {
        Set::Large(set) => !set.tree.is_empty(),
        Set::Small(bytes) => {
            let end = Set::small_members(bytes).last().map(|last| last.as_ptr_range().end);
            end == Some(bytes.as_ptr_range().end)
                && Set::small_members(bytes).is_sorted_by(|a, b| a < b)
        }
    }
}

/// Takes a member off the front of a small set.
#[inline(always)]
pub(crate) fn take_member<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_varint(bytes)?;
    bytes.split_off(..len as usize)
}

#[inline(always)]
fn try_for_each_member<E: From<Error>>(
    pages: &PageReader,
    mut bytes: &[u8],
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    while !bytes.is_empty() {
        visit(take_member(&mut bytes).ok_or_else(|| malformed_set(pages))?)?;
    }
    Ok(())
}

/// Lookups do not carry an entry's page along, which only a forged checksum would call for.
#[cold]
fn malformed_set(pages: &PageReader) -> Error {
    let place = Place::Pages { first: 0, count: pages.end().0 };
    Error::damaged(pages.file().path(), place, "a set makes no sense; verify names its page")
}

/// The large set that an external value points to, in a table that holds sets.
fn large_set(pages: &PageReader, holds_sets: bool, pointer: &[u8]) -> Result<Option<LargeSet>> {
    Ok(match holds_sets.then(|| Set::read(pages, pointer, true)).transpose()? {
        Some(Set::Large(set)) => Some(set),
        _ => None,
    })
}

/// Frees what an external value points to.
pub(super) fn free_external(
    pages: &PageReader,
    pager: &mut PageWriter,
    holds_sets: bool,
    pointer: &[u8],
) -> Result<()> {
    if let Some(set) = large_set(pages, holds_sets, pointer)? {
        return Walk(pages).large_set(&[], set, &mut EachBlock(|block| pager.free(block)));
    }
    pager.free(ValueRef::parse(pointer));
    Ok(())
}

/// Moves a tree, with all that its entries point to, out of `zone`.
pub(super) fn relocate(
    tree: Tree,
    span: Span<'_>,
    holds_sets: bool,
    pages: &PageReader,
    pager: &mut PageWriter,
    zone: Zone,
) -> Result<Tree> {
    tree::relocate(tree, span, pages, pager, zone, &mut |pager, pointer| {
        if let Some(set) = large_set(pages, holds_sets, pointer)? {
            let tree = relocate(set.tree, Span::ALL, false, pages, pager, zone)?;
            return Ok((tree != set.tree).then(|| LargeSet { tree, ..set }.as_bytes().to_vec()));
        }
        let value = ValueRef::parse(pointer);
        if !zone.moves(value, &mut pager.space) {
            return Ok(None);
        }
        pager.free(value);
        Ok(Some(pager.copy_value(pages, value)?.as_bytes().to_vec()))
    })
}
