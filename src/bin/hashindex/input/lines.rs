//! Cutting a stream into numbered lines of bounded length, without copying them.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use hashindex::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr_iter};

use super::decode::to_utf8;
use crate::units::Size;

const BUFFER_BYTES: usize = 128 << 10;
/// No block is cut for a longer line.
const MOST_BLOCK_BYTES: usize = 2 * BUFFER_BYTES;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest entry with every byte escaped.
const MAX_ENTRY_BYTES: usize = (MAX_KEY_BYTES + MAX_VALUE_BYTES).saturating_mul(4);

/// A cursor over lines that end in LF, CRLF or CR.
pub struct Lines<'r> {
    input: Box<dyn Read + 'r>,
    has_ended: bool,
    /// A failure that reading ahead has met, which counts once the lines before it are done.
    later_failure: Option<io::Error>,
    buffer: Vec<u8>,
    /// The offset of the buffer's start in the input.
    buffer_offset: u64,
    /// The current line in the buffer, without its end.
    line: Range<usize>,
    /// The buffer's bytes after the current line.
    unread: Range<usize>,
    number: u64,
    max_bytes: usize,
    /// If the lines have to be UTF-8, what to say of one that is not.
    utf8_complaint: Option<String>,
    /// How much of the buffer has passed that check.
    checked_len: usize,
    /// The first line that [`Self::check_line_end`] saw end in a CR alone.
    first_cr_line: Option<u64>,
    /// Whether it has seen a line end in LF or CRLF.
    has_lf_line: bool,
}

/// Whole lines that have been taken out of the input, for another thread to read.
pub(super) struct Block {
    bytes: Vec<u8>,
    offset: u64,
    /// The numbers of the line before the block and of its last, if only LFs end lines.
    numbers: (u64, u64),
    max_bytes: usize,
    has_lf_line: bool,
}

impl Block {
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Lends the lines to `read`, and says whether it took them all, under the numbers expected.
    pub(super) fn read(&mut self, read: impl FnOnce(&mut Lines<'_>) -> Result<()>) -> bool {
        let mut lines = Lines {
            has_ended: true,
            buffer_offset: self.offset,
            unread: 0..self.len(),
            number: self.numbers.0,
            ..Lines::in_buffer(io::empty(), std::mem::take(&mut self.bytes), self.max_bytes)
        };
        let is_whole = read(&mut lines).is_ok() && lines.number == self.numbers.1;
        (self.bytes, self.has_lf_line) = (lines.buffer, lines.has_lf_line);
        is_whole
    }
}

impl<'r> Lines<'r> {
    pub(super) fn new(input: impl Read + 'r, max_bytes: usize) -> Self {
        Self::in_buffer(input, vec![0; BUFFER_BYTES], max_bytes)
    }

    fn in_buffer(input: impl Read + 'r, buffer: Vec<u8>, max_bytes: usize) -> Self {
        Self {
            input: Box::new(input),
            has_ended: false,
            later_failure: None,
            buffer,
            buffer_offset: 0,
            line: 0..0,
            unread: 0..0,
            number: 0,
            max_bytes,
            utf8_complaint: None,
            checked_len: 0,
            first_cr_line: None,
            has_lf_line: false,
        }
    }

    /// Keys or entries on standard input: any bytes, or UTF-16 with a byte-order mark.
    pub fn of_stdin() -> Result<Self> {
        let (text, encoding) =
            to_utf8(io::stdin().lock(), UTF_8).context("cannot read standard input")?;
        let lines = Self::new(text, MAX_ENTRY_BYTES);
        Ok(if encoding == UTF_8 { lines } else { lines.require_text(encoding, "mend it") })
    }

    /// Refuses each line that was malformed in `encoding`, from which it has been decoded.
    pub(super) fn require_text(self, encoding: &'static Encoding, advice: &str) -> Self {
        Self { utf8_complaint: Some(format!("is not {}; {advice}", encoding.name())), ..self }
    }

    /// Lifts the limit on a line to what the largest entry of an index takes.
    pub fn allow_any_entry(&mut self) {
        self.max_bytes = MAX_ENTRY_BYTES;
    }

    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// Empty only for a last line that has no end.
    pub(super) fn ending(&self) -> &[u8] {
        &self.buffer[self.line.end..self.unread.start]
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn offset(&self) -> u64 {
        self.buffer_offset + self.line.start as u64
    }

    pub(super) fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// Whether all of the input has been read into the buffer.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether [`Self::advance`] is sure not to wait.
    pub fn has_line_ready(&self) -> bool {
        self.buffer[self.unread.clone()].contains(&b'\n')
    }

    /// A buffer's worth of what comes next. It ends the current line's life.
    pub fn peek(&mut self) -> Result<&[u8]> {
        while !self.has_ended && self.unread.len() < BUFFER_BYTES / 2 {
            self.refill()?;
        }
        let next = &self.buffer[self.unread.clone()];
        Ok(next.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.number == 0).unwrap_or(next))
    }

    /// Takes out a buffer's worth of lines, which ends the current line's life. It gives none at the
    /// input's end, or at a line that only a reader of all that came before can judge.
    pub(super) fn take_block(&mut self, quote: Option<u8>) -> Option<Block> {
        while self.unread.len() < BUFFER_BYTES / 2 || !self.has_line_ready() {
            if self.has_ended
                || self.later_failure.is_some()
                || self.unread.len() > MOST_BLOCK_BYTES
            {
                return None;
            }
            self.later_failure = self.read_more().err();
        }
        let end = if self.utf8_complaint.is_some() { self.checked_len } else { self.unread.end };
        let text =
            self.buffer.get(self.unread.start..end).filter(|_| self.first_cr_line.is_none())?;
        let last_lf = quote.and_then(|quote| last_unquoted_lf(text, quote));
        let bytes = text[..=last_lf.or_else(|| memrchr(b'\n', text))?].to_vec();
        let numbers = (self.number, self.number + memchr_iter(b'\n', &bytes).count() as u64);
        let offset = self.buffer_offset + self.unread.start as u64;
        (self.unread.start, self.number) = (self.unread.start + bytes.len(), numbers.1);
        Some(Block { bytes, offset, numbers, max_bytes: self.max_bytes, has_lf_line: false })
    }

    /// Remembers how the lines of a block ended, once it has been read.
    pub(super) fn note_line_ends(&mut self, block: &Block) {
        self.has_lf_line |= block.has_lf_line;
    }

    /// Undoes the taking of the last `blocks`.
    pub(super) fn put_back(&mut self, blocks: Vec<Block>) {
        let Some(first) = blocks.first() else { return };
        (self.buffer_offset, self.number) = (first.offset, first.numbers.0);
        let bytes: Vec<_> = blocks.into_iter().flat_map(|block| block.bytes).collect();
        self.checked_len = self.checked_len.saturating_sub(self.unread.start) + bytes.len();
        let len = bytes.len() + self.unread.len();
        self.buffer.splice(..self.unread.start, bytes);
        (self.line, self.unread) = (0..0, 0..len);
    }

    /// Moves to the next line, and says whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        self.advance_to(|unread| memchr2(b'\n', b'\r', unread))
    }

    /// Moves to a line that starts a row. Files that were joined leave byte-order marks there.
    #[inline(always)]
    pub(super) fn advance_to_row(&mut self) -> Result<bool> {
        let has_line = self.advance()?;
        while has_line && self.text().starts_with(BYTE_ORDER_MARK) {
            self.line.start += BYTE_ORDER_MARK.len();
        }
        Ok(has_line)
    }

    /// Moves to the next row of a format that has no quotes to protect a CR.
    #[inline(always)]
    pub fn advance_to_plain_row(&mut self) -> Result<bool> {
        Ok(self.advance_to_row()? && self.check_line_end().map(|()| true)?)
    }

    /// Refuses a CR alone among lines that end in LF, since it may be data as well as a line's end.
    #[inline(always)]
    pub(super) fn check_line_end(&mut self) -> Result<()> {
        match self.ending() {
            _ if self.line.is_empty() => {}
            [b'\r'] => _ = self.first_cr_line.get_or_insert(self.number),
            [.., b'\n'] => self.has_lf_line = true,
            _ => {}
        }
        if let (Some(line), true) = (self.first_cr_line, self.has_lf_line) {
            bail!(
                "line {line} has a carriage return that may or may not end it, as other lines end \
                 in a line feed; remove it, or give all lines the same end"
            );
        }
        Ok(())
    }

    /// Lengthens the current line, whose CR has turned out not to end it, up to the next LF.
    pub(super) fn extend_to_line_feed(&mut self) -> Result<()> {
        (self.unread.start, self.number) = (self.line.start, self.number - 1);
        self.advance_to(|unread| memchr(b'\n', unread))?;
        self.line.end -= usize::from(self.text().ends_with(b"\r"));
        Ok(())
    }

    #[inline(always)]
    fn advance_to(&mut self, find_end: impl Fn(&[u8]) -> Option<usize>) -> Result<bool> {
        let mut searched = 0;
        let (len, ending_len) = loop {
            let unread = &self.buffer[self.unread.clone()];
            searched += find_end(&unread[searched..]).unwrap_or(unread.len() - searched);
            if searched > self.max_bytes {
                return self.refuse_long_line();
            }
            match (&unread[searched..], self.has_ended) {
                ([b'\n', ..], _) => break (searched, 1),
                ([b'\r', b'\n', ..], _) => break (searched, 2),
                ([_, _, ..], _) | ([_], true) => break (searched, 1),
                (_, false) => self.refill()?,
                ([], true) if searched == 0 => return Ok(false),
                ([], true) => break (searched, 0),
            }
        };
        self.line = self.unread.start..self.unread.start + len;
        self.unread.start += len + ending_len;
        self.number += 1;
        if self.number == 1 && self.text().starts_with(BYTE_ORDER_MARK) {
            self.line.start += BYTE_ORDER_MARK.len();
        }
        if let Some(complaint) = &self.utf8_complaint {
            ensure!(self.line.end <= self.checked_len, "line {} {complaint}", self.number);
        }
        Ok(true)
    }

    #[cold]
    fn refuse_long_line(&self) -> Result<bool> {
        let (number, limit) = (self.number + 1, Size(self.max_bytes as u64));
        let advice = if self.max_bytes < MAX_ENTRY_BYTES {
            "; if that is right, raise --max-row"
        } else {
            ""
        };
        bail!("line {number} is longer than {limit}{advice}")
    }

    #[inline(never)]
    fn refill(&mut self) -> Result<()> {
        let read = self.later_failure.take().map_or_else(|| self.read_more(), Err);
        read.with_context(|| format!("cannot read past line {}", self.number))
    }

    /// Reads once, after making room.
    fn read_more(&mut self) -> io::Result<()> {
        let done = self.unread.start;
        if done > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.buffer_offset += done as u64;
            self.checked_len = self.checked_len.saturating_sub(done);
            (self.line, self.unread) = (0..0, 0..self.unread.len());
        }
        if self.buffer.len() - self.unread.end < BUFFER_BYTES / 4 {
            self.buffer.resize(self.buffer.len() + BUFFER_BYTES, 0);
        }
        let len = match self.input.read(&mut self.buffer[self.unread.end..]) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            read => read?,
        };
        self.unread.end += len;
        self.has_ended = len == 0;
        if self.utf8_complaint.is_some() {
            let unchecked = &self.buffer[self.checked_len..self.unread.end];
            self.checked_len += Encoding::utf8_valid_up_to(unchecked);
        }
        Ok(())
    }
}

/// The last LF in `text` that an even number of quotes precede.
fn last_unquoted_lf(text: &[u8], quote: u8) -> Option<usize> {
    let (mut count, mut end) = (memchr_iter(quote, text).count(), text.len());
    memrchr_iter(b'\n', text).find(|&at| {
        (count, end) = (count - memchr_iter(quote, &text[at..end]).count(), at);
        count.is_multiple_of(2)
    })
}
