//! Moving a tree's blocks toward the front of the file, as they are.

use zerocopy::IntoBytes;

use super::{Node, Tree};
use crate::model::error::Result;
use crate::model::order::Span;
use crate::pager::{Check, PageReader, PageWriter, Zone};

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
    if tree.is_empty() {
        return Ok(tree);
    }
    let block = pages.read(tree.top, Check::Always)?;
    let malformed = || pages.malformed(tree.top);
    let page = Node::parse(&block).ok_or_else(malformed)?;
    let mut copy = zone.moves(tree.top, &mut pager.space).then(|| block.to_vec());
    if tree.height > 0 {
        pages.will_read((0..page.len()).filter_map(|index| page.child_block(index)));
    }
    let pointer_count = if tree.height > 0 || page.has_slots() { page.len() } else { 0 };
    for index in 0..pointer_count {
        let entry = page.entry(index).ok_or_else(malformed)?;
        let pointer = entry.pair.value();
        let moved = if tree.height > 0 {
            let (child, span) = page.child(index, tree, span).ok_or_else(malformed)?;
            let moved = relocate(child, span, pages, pager, zone, move_external)?;
            (moved != child).then(|| moved.top.as_bytes().to_vec())
        } else if entry.is_external && !entry.is_tombstone() {
            move_external(pager, pointer)?
        } else {
            None
        };
        if let Some(moved) = moved {
            let copy = copy.get_or_insert_with(|| block.to_vec());
            copy[block.offset_of(pointer)..][..moved.len()].copy_from_slice(&moved);
        }
    }
    let Some(copy) = copy else { return Ok(tree) };
    pager.free(tree.top);
    Ok(Tree { top: pager.write(&copy)?, ..tree })
}
