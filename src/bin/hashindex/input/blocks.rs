//! Turning rows into entries on all cores, a block of lines at a time.
//!
//! A block is read as if it started and ended with a row. If the one before it was read to its end,
//! it does start with one. At the first block that fails, for a wrong cut or for a wrong row, one
//! thread reads on from that block's start. So entries, warnings and errors are those of one reader.

use std::num::NonZero;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};

use anyhow::{Context, Result};

use super::lines::Block;
use super::{Lines, Row};
use crate::layout::Scratch;

/// More threads would only wait for the one that reads the input and takes the entries.
const MOST_THREADS: usize = 8;
/// A thread has a block waiting while it reads one.
const BLOCKS_PER_THREAD: usize = 2;

/// What a row is stored as.
pub struct Entry<'a> {
    pub line: u64,
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Whether the key's cells hold nothing but spaces.
    pub has_empty_key: bool,
}

/// Makes a row's entry, on any thread, with memory for its key and its value.
pub type Encode<'e> =
    dyn for<'a> Fn(&Row<'a>, &'a mut [Scratch; 2]) -> Result<Entry<'a>> + Sync + 'e;

pub(super) type VisitRow<'v> = dyn FnMut(&Row<'_>) -> Result<()> + 'v;

/// What reading finds out besides the entries.
pub(super) trait Findings: Clone + Send {
    /// Takes on what a copy of this has found in later rows, of which there was one at least.
    fn extend(&mut self, later: Self);
}

impl Findings for () {
    fn extend(&mut self, (): ()) {}
}

/// Where rows go.
pub struct Output<'o> {
    encode: &'o Encode<'o>,
    /// It is given the entries in the order of their rows.
    visit: &'o mut dyn FnMut(Entry<'_>) -> Result<()>,
    scratch: [Scratch; 2],
}

/// The entries of one block.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Each entry's line, the lengths of its key and its value, and whether its key is empty.
    shapes: Vec<(u64, u32, u32, bool)>,
}

/// A block that a thread has read, and what it made of it, unless that failed.
type Reply<F> = (Block, Option<(Batch, F)>);

impl<'o> Output<'o> {
    pub fn new(encode: &'o Encode<'o>, visit: &'o mut dyn FnMut(Entry<'_>) -> Result<()>) -> Self {
        Self { encode, visit, scratch: Default::default() }
    }

    pub(super) fn take_row(&mut self, row: &Row<'_>) -> Result<()> {
        let taken = (self.encode)(row, &mut self.scratch).and_then(&mut self.visit);
        taken.with_context(|| format!("line {}", row.line))
    }

    /// Takes all rows that are left in `lines`. `read` visits the rows of some lines, and a block
    /// ends where `quote` has come an even number of times, if it can.
    pub(super) fn take_rows<F: Findings>(
        &mut self,
        (lines, quote): (&mut Lines<'_>, Option<u8>),
        findings: &mut F,
        read: impl Fn(&mut Lines<'_>, &mut F, &mut VisitRow<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let thread_count =
            thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
        if thread_count > 1 && !lines.has_ended() {
            let encode = self.encode;
            let read_block = |block, findings| read_block(block, findings, encode, &read);
            thread::scope(|scope| {
                let start = |_| start_thread(scope, findings.clone(), &read_block);
                let threads: Vec<_> = (0..thread_count).map_while(start).collect();
                self.take_blocks((lines, quote), findings, &threads)
            })?;
        }
        read(lines, findings, &mut |row| self.take_row(row))
    }

    /// Takes blocks until one fails or none can be cut, and leaves `lines` after the last taken.
    fn take_blocks<F: Findings>(
        &mut self,
        (lines, quote): (&mut Lines<'_>, Option<u8>),
        findings: &mut F,
        threads: &[(Sender<Block>, Receiver<Reply<F>>)],
    ) -> Result<()> {
        let (mut sent, mut received, mut unread) = (0, 0, Vec::new());
        loop {
            while unread.is_empty()
                && sent - received < BLOCKS_PER_THREAD * threads.len()
                && let Some(block) = lines.take_block(quote)
            {
                threads[sent % threads.len()].0.send(block).ok().context("a thread has failed")?;
                sent += 1;
            }
            if received == sent {
                lines.put_back(unread);
                return Ok(());
            }
            match threads[received % threads.len()].1.recv().context("a thread has failed")? {
                (block, Some((batch, found))) if unread.is_empty() => {
                    lines.note_line_ends(&block);
                    if !batch.shapes.is_empty() {
                        findings.extend(found);
                    }
                    self.take_batch(&batch)?;
                }
                (block, _) => unread.push(block),
            }
            received += 1;
        }
    }

    fn take_batch(&mut self, batch: &Batch) -> Result<()> {
        let mut rest = &batch.bytes[..];
        for &(line, key_len, value_len, has_empty_key) in &batch.shapes {
            let (key, value);
            (key, rest) = rest.split_at(key_len as usize);
            (value, rest) = rest.split_at(value_len as usize);
            let entry = Entry { line, key, value, has_empty_key };
            (self.visit)(entry).with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }
}

/// Returns `None` if the system has no thread to spare.
fn start_thread<'scope, F: Findings + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    findings: F,
    read_block: &'scope (impl Fn(Block, F) -> Reply<F> + Sync),
) -> Option<(Sender<Block>, Receiver<Reply<F>>)> {
    let ((blocks, requests), (replies, outcomes)) = (channel(), channel());
    let work = move || {
        for block in requests {
            let _ = replies.send(read_block(block, findings.clone()));
        }
    };
    thread::Builder::new().name("hashindex-parse".into()).spawn_scoped(scope, work).ok()?;
    Some((blocks, outcomes))
}

fn read_block<F>(
    mut block: Block,
    mut findings: F,
    encode: &Encode<'_>,
    read: impl Fn(&mut Lines<'_>, &mut F, &mut VisitRow<'_>) -> Result<()>,
) -> Reply<F> {
    let (mut batch, mut scratch) = (Batch::default(), Default::default());
    batch.bytes.reserve(block.len());
    let is_whole = block.read(|lines| {
        read(lines, &mut findings, &mut |row| {
            let Entry { line, key, value, has_empty_key } = encode(row, &mut scratch)?;
            batch.bytes.extend_from_slice(key);
            batch.bytes.extend_from_slice(value);
            batch.shapes.push((line, key.len() as u32, value.len() as u32, has_empty_key));
            Ok(())
        })
    });
    (block, is_whole.then_some((batch, findings)))
}
