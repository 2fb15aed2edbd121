//! Searching a tree in byte order for many keys at once.
//!
//! Without guides a search is a chain of probes, each waiting for the one before. Here all keys
//! take one probe in turn, and fetch their next, so that the chains wait for memory together.

use std::array::from_fn;

use super::search::Bisection;
use super::{Node, NotFound, Search, Tree};
use crate::model::order::Position;
use crate::pager::{BlockRef, Mapped};

/// One key's binary search of one page.
#[derive(Clone, Copy)]
struct Descent<'a, 'k> {
    at: Position<'k>,
    page: Node<'a>,
    bisection: Bisection,
}

impl<'a, 'k> Descent<'a, 'k> {
    #[inline]
    fn start(map: &'a Mapped, block: BlockRef, at: Position<'k>) -> Option<Self> {
        let page = Node::parse(map.checked(block)?)?;
        let bisection = Bisection::of(&page);
        page.prefetch(bisection.middle());
        Some(Self { at, page, bisection })
    }

    #[inline(always)]
    fn probe(&mut self, position: impl Fn(&Node<'a>, usize) -> Option<Position<'a>>) -> Option<()> {
        self.bisection.step(position(&self.page, self.bisection.middle())?, self.at);
        self.page.prefetch(self.bisection.middle());
        Some(())
    }
}

impl Tree {
    /// The value at each position, as far as mapped blocks that were checked before show it.
    pub(crate) fn quick_find_all<'a, const N: usize>(
        self,
        map: &'a Mapped,
        positions: [Option<Position<'_>>; N],
    ) -> [Search<&'a [u8]>; N] {
        let mut searches: [_; N] =
            from_fn(|index| Descent::start(map, self.top, positions[index]?));
        for _ in 0..self.height {
            finish(&mut searches, Node::separator_at);
            let children: [_; N] = from_fn(|index| {
                let Descent { at, page, bisection, .. } = searches[index].as_ref()?;
                let child = page.child_block(bisection.first)?;
                map.prefetch(child, [0, child.len() / 2]);
                Some((child, *at))
            });
            for (search, child) in searches.iter_mut().zip(children) {
                *search = child.and_then(|(child, at)| Descent::start(map, child, at));
            }
        }
        finish(&mut searches, Node::byte_position);
        searches.map(|search| match search {
            Some(Descent { at, page, bisection }) => {
                page.compare(bisection.first, at.key)?.inline_value()
            }
            None => Err(NotFound::Unknown),
        })
    }
}

#[inline(always)]
fn finish<'a>(
    searches: &mut [Option<Descent<'a, '_>>],
    position: impl Fn(&Node<'a>, usize) -> Option<Position<'a>>,
) {
    let longest = searches.iter().flatten().map(|search| search.bisection.len).max().unwrap_or(0);
    for _ in 0..longest.next_power_of_two().ilog2() {
        for slot in searches.iter_mut() {
            if slot.as_mut().is_some_and(|search| search.probe(&position).is_none()) {
                *slot = None;
            }
        }
    }
}
