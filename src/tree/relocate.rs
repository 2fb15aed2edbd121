//! Moving a tree's blocks toward the front of the file, as they are.

use zerocopy::IntoBytes;

use super::{Node, Tree};
use crate::model::error::Result;
use crate::model::order::Span;
use crate::pager::{Check, PageReader, PageWriter, Zone};

/// The most bytes of leaves that wait while their values are moved.
const MOST_WAITING_BYTES: usize = 256 << 10;

/// Moves what an external value points to, and returns the new value if it changed.
pub(crate) type MoveExternal<'a> =
    dyn FnMut(&mut PageWriter, &[u8]) -> Result<Option<Vec<u8>>> + 'a;

/// Rewrites the blocks in `zone`, and those that lead to them.
pub(crate) fn relocate(
    tree: Tree,
    span: Span<'_>,
    pages: &PageReader,
    pager: &mut PageWriter,
    zone: Zone,
    move_external: &mut MoveExternal<'_>,
) -> Result<Tree> {
    let copy = copy_if_moved(tree, span, pages, pager, zone, move_external)?;
    copy.map_or(Ok(tree), |copy| replace(tree, &copy, pager))
}

/// Moves all that lies under the top of `tree`, and returns the top's new bytes if it has to move too.
fn copy_if_moved(
    tree: Tree,
    span: Span<'_>,
    pages: &PageReader,
    pager: &mut PageWriter,
    zone: Zone,
    move_external: &mut MoveExternal<'_>,
) -> Result<Option<Vec<u8>>> {
    if tree.is_empty() {
        return Ok(None);
    }
    let block = pages.read(tree.top, Check::Always)?;
    let malformed = || pages.malformed(tree.top);
    let page = Node::parse(&block).ok_or_else(malformed)?;
    let mut copy = zone.moves(tree.top, &mut pager.space).then(|| block.to_vec());
    let mut set_pointer = |old: &[u8], new: &[u8]| {
        let copy = copy.get_or_insert_with(|| block.to_vec());
        copy[block.offset_of(old)..][..new.len()].copy_from_slice(new);
    };
    if tree.height == 0 {
        for index in 0..if page.has_slots() { page.len() } else { 0 } {
            let entry = page.entry(index).ok_or_else(malformed)?;
            if entry.is_external
                && !entry.is_tombstone()
                && let Some(moved) = move_external(pager, entry.pair.value())?
            {
                set_pointer(entry.pair.value(), &moved);
            }
        }
        return Ok(copy);
    }

    pages.will_read((0..page.len()).filter_map(|index| page.child_block(index)));
    let (mut waiting, mut waiting_bytes) = (Vec::new(), 0);
    for index in 0..page.len() {
        let pointer = page.entry(index).ok_or_else(malformed)?.pair.value();
        let (child, span) = page.child(index, tree, span).ok_or_else(malformed)?;
        if let Some(bytes) = copy_if_moved(child, span, pages, pager, zone, move_external)? {
            waiting_bytes += bytes.len();
            waiting.push((pointer, child, bytes));
        }
        // A leaf that is written between two packed values wastes the rest of the first one's page.
        if !pager.is_packing() || waiting_bytes >= MOST_WAITING_BYTES || index + 1 == page.len() {
            for (pointer, child, bytes) in waiting.drain(..) {
                set_pointer(pointer, replace(child, &bytes, pager)?.top.as_bytes());
            }
            waiting_bytes = 0;
        }
    }
    Ok(copy)
}

fn replace(tree: Tree, top: &[u8], pager: &mut PageWriter) -> Result<Tree> {
    pager.free(tree.top);
    Ok(Tree { top: pager.write(top)?, ..tree })
}
