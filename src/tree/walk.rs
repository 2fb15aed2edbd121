//! Walking over a tree's blocks, and how a visitor ends a scan.

use super::{Node, Tally, Tree};
use crate::model::error::{Error, Result};
use crate::model::order::Span;
use crate::pager::{Check, PageReader};

/// Why a scan ends early.
pub(crate) enum Stop {
    Satisfied,
    Failed(Box<Error>),
}

impl From<Error> for Stop {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

pub(crate) type Flow = std::result::Result<(), Stop>;

pub(crate) fn finished(flow: Flow) -> Result<()> {
    match flow {
        Ok(()) | Err(Stop::Satisfied) => Ok(()),
        Err(Stop::Failed(error)) => Err(*error),
    }
}

/// A subtree that a walk has come to.
pub(crate) struct Visited<'a> {
    pub(crate) tree: Tree,
    pub(crate) span: Span<'a>,
    /// For a branch, its children are known to make sense.
    pub(crate) page: Result<Node<'a>>,
    /// The whole block, or nothing if it is unreadable.
    pub(crate) bytes: &'a [u8],
}

impl Tree {
    /// Visits every block, readable or not, parents first. The visitor says whether to go down.
    pub(crate) fn walk(
        self,
        pages: &PageReader,
        span: Span<'_>,
        visit: &mut dyn FnMut(Visited<'_>) -> Result<bool>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let block = pages.read(self.top, Check::Always);
        let mut children = Vec::new();
        let page = block.as_ref().map_err(Error::clone).and_then(|block| {
            let page = Node::parse(block).ok_or_else(|| pages.malformed(self.top))?;
            let child_count = if self.height == 0 { 0 } else { page.len() };
            let listed: Option<_> = (0..child_count).map(|n| page.child(n, self, span)).collect();
            children = listed.ok_or_else(|| pages.malformed(self.top))?;
            Ok(page)
        });
        if visit(Visited { tree: self, span, page, bytes: block.as_deref().unwrap_or_default() })? {
            pages.will_read(children.iter().map(|(child, _)| child.top));
            children.into_iter().try_for_each(|(child, span)| child.walk(pages, span, visit))?;
        }
        Ok(())
    }

    /// About what the leaves add up to, if the tree is empty or one branch with guides lists them all.
    pub(crate) fn tally(self, pages: &PageReader) -> Result<Option<Tally>> {
        if self.height != 1 {
            return Ok(self.is_empty().then(Tally::default));
        }
        let (branch, mut tally) = (pages.read_branch(self.top)?, Tally::default());
        let sum = Node::parse(&branch).and_then(|node| {
            (0..node.len()).try_for_each(|index| {
                let (leaf, entry_count) = node.guided_leaf(index)?;
                tally.count(1, leaf, entry_count);
                Some(())
            })
        });
        sum.map(|()| Some(tally)).ok_or_else(|| pages.malformed(self.top))
    }
}
