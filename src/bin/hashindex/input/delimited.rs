//! Rows of CSV and TSV.
//!
//! A line without quotes is cut where it lies. The rest go through `csv_core`, which accepts
//! anything, so each quoted cell is then checked: a stray quote would else swallow rows unnoticed.

use std::convert::identity;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv_core::{ReadFieldResult, ReaderBuilder};
use memchr::{memchr_iter, memchr2_iter};

use super::blocks::VisitRow;
use super::doubts::{Doubts, Quotes};
use super::options::Spaces;
use super::{Cells, Columns, Header, InputArgs, Lines, Output, Reading, Row};
use crate::escape::quoted;
use crate::units::counted;

const QUOTE: u8 = b'"';
const QUOTE_ADVICE: &str = "mend it, or pass --no-quotes if quotes are ordinary characters here";
/// Bounds the memory that a row of nothing but delimiters takes.
const MAX_CELLS: usize = 1 << 16;

/// A cursor over the rows that are not empty.
pub(super) struct Delimited<'l, 'r> {
    lines: &'l mut Lines<'r>,
    delimiter: u8,
    /// The quote, or the delimiter again if nothing is quoted.
    special: u8,
    parser: csv_core::Reader,
    ranges: Vec<Range<usize>>,
    /// The current row, if it has quotes.
    quoted: QuotedRow,
    is_quoted: bool,
}

#[derive(Default)]
struct QuotedRow {
    line: u64,
    offset: u64,
    text: Vec<u8>,
    cells: Vec<u8>,
    quotes: Quotes,
}

/// What the first row sets for all others.
struct Table {
    first_line: u64,
    width: usize,
    picks: Vec<usize>,
    trims: bool,
}

impl<'l, 'r> Delimited<'l, 'r> {
    pub fn new(lines: &'l mut Lines<'r>, delimiter: u8, has_quotes: bool) -> Self {
        Self {
            lines,
            delimiter,
            special: if has_quotes { QUOTE } else { delimiter },
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            ranges: Vec::new(),
            quoted: QuotedRow::default(),
            is_quoted: false,
        }
    }

    /// Visits the remaining rows.
    pub fn for_each_row(
        mut self,
        columns: Columns<'_>,
        args: &InputArgs,
        output: &mut Output<'_>,
    ) -> Result<Reading> {
        let has_header = !args.no_header;
        if !self.advance()? {
            ensure!(!has_header, "the input is empty; to allow that, pass --no-header");
            return Ok(Reading::default());
        }
        let (first_line, width) = (self.row(&[]).line, self.ranges.len());
        let picks = columns.find(&self.cells().iter().collect::<Vec<_>>(), has_header);
        let picks = picks.with_context(|| format!("line {first_line}"))?;
        let header = has_header.then(|| Header {
            line: first_line,
            unconfirmed_text: (!columns.have_a_name()).then(|| quoted(self.row(&[]).text)),
        });
        let mut doubts = Doubts::new(self.delimiter, &self.row(&[]), args);
        self.check_row_end(&mut doubts)?;
        let is_padded = args.spaces.is_none() && self.is_padded(&picks);
        let table = Table { first_line, width, picks, trims: args.spaces == Some(Spaces::Trim) };
        if !has_header {
            self.visit_row(&table, &mut doubts, &mut |row| output.take_row(row))?;
        }
        if self.advance()? {
            self.check_row_end(&mut doubts)?;
            // One space confirms the first row, as quoted and empty cells often go without.
            ensure!(
                !(is_padded && self.paddings().any(identity)),
                "line {first_line} and the next row have spaces after delimiters; choose \
                 --spaces trim or --spaces keep"
            );
            self.visit_row(&table, &mut doubts, &mut |row| output.take_row(row))?;
        }
        let (delimiter, has_quotes) = (self.delimiter, !args.no_quotes);
        let input = (self.lines, has_quotes.then_some(QUOTE));
        output.take_rows(input, &mut doubts, |lines, doubts, visit| {
            let mut rows = Delimited::new(lines, delimiter, has_quotes);
            while rows.advance()? {
                rows.check_row_end(doubts)?;
                rows.visit_row(&table, doubts, visit)?;
            }
            Ok(())
        })?;
        Ok(Reading { header, warnings: doubts.into_warnings() })
    }

    /// Visits the current row, which is one of data.
    #[inline(always)]
    fn visit_row(
        &mut self,
        table: &Table,
        doubts: &mut Doubts,
        visit: &mut VisitRow<'_>,
    ) -> Result<()> {
        let Table { first_line, width, ref picks, trims } = *table;
        if trims {
            self.trim()?;
        }
        let row = self.row(picks);
        ensure!(
            self.ranges.len() == width,
            "line {} has {}, but line {first_line} has {width}; mend the row, or pass the right \
             --delimiter, {}--skip for a title, or --format lines",
            row.line,
            counted(self.ranges.len() as u64, "column", "columns"),
            if self.is_quoted { "--no-quotes, " } else { "" },
        );
        doubts.check_data(&row);
        visit(&row)
    }

    /// Checks what the count of columns cannot: that the row ends where its writer meant it to.
    #[inline(always)]
    fn check_row_end(&mut self, doubts: &mut Doubts) -> Result<()> {
        if self.is_quoted {
            doubts.check_quotes(&self.row(&[]), self.quoted.quotes)
        } else if self.ranges.len() == 1 {
            self.lines.check_line_end()
        } else {
            Ok(())
        }
    }

    /// Whether a space follows each delimiter, and so starts a cell that is asked for.
    fn is_padded(&self, picks: &[usize]) -> bool {
        picks.iter().any(|&pick| pick > 0) && self.paddings().all(identity)
    }

    /// For each delimiter, whether a space follows it.
    fn paddings(&self) -> impl Iterator<Item = bool> {
        self.cells().iter().skip(1).map(|cell| cell.starts_with(b" "))
    }

    fn trim(&mut self) -> Result<()> {
        for number in 0..self.ranges.len() {
            let cell = self.cells().get(number);
            let (padding, trimmed) =
                (cell.len() - cell.trim_ascii_start().len(), cell.trim_ascii());
            ensure!(
                !(self.is_quoted && padding > 0 && trimmed.starts_with(&[QUOTE])),
                "line {} has a space before a quote, which then quotes nothing; {QUOTE_ADVICE}",
                self.quoted.line
            );
            let start = self.ranges[number].start + padding;
            self.ranges[number] = start..start + trimmed.len();
        }
        Ok(())
    }

    #[inline(always)]
    pub fn cells(&self) -> Cells<'_> {
        let bytes = if self.is_quoted { &self.quoted.cells } else { self.lines.text() };
        Cells { bytes, ranges: &self.ranges }
    }

    #[inline(always)]
    fn row<'a>(&'a self, picks: &'a [usize]) -> Row<'a> {
        if !self.is_quoted {
            return Row::of_line(self.lines, self.cells(), picks);
        }
        let QuotedRow { line, offset, ref text, .. } = self.quoted;
        Row { line, offset, text, cells: self.cells(), picks }
    }

    /// Moves to the next row, and says whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        while self.lines.advance_to_row()? {
            self.is_quoted = !self.cut_plain_line()?;
            if self.is_quoted {
                self.parse_quoted_row()?;
            }
            let Cells { bytes, ranges } = self.cells();
            if ranges.iter().any(|cell| bytes[cell.clone()].iter().any(|b| !b" \t".contains(b))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds the cells, unless the line has a quote.
    #[inline(always)]
    fn cut_plain_line(&mut self) -> Result<bool> {
        let (text, mut start) = (self.lines.text(), 0);
        self.ranges.clear();
        for at in memchr2_iter(self.delimiter, self.special, text) {
            if text[at] != self.delimiter {
                return Ok(false);
            }
            push_cell(&mut self.ranges, start..at, self.lines.number())?;
            start = at + 1;
        }
        self.ranges.push(start..text.len());
        Ok(true)
    }

    #[inline(never)]
    fn parse_quoted_row(&mut self) -> Result<()> {
        let Self { lines, parser, ranges, quoted: row, .. } = self;
        (row.line, row.offset) = (lines.number(), lines.offset());
        row.text.clear();
        row.quotes = Quotes::default();
        row.append(lines);
        ranges.clear();
        parser.reset();
        // The current cell, as it was written and without its quotes, and the line it starts on.
        let (mut written, mut cell, mut line) = (0..0, 0..0, row.line);
        loop {
            let (result, read_len, cell_len) =
                parser.read_field(&row.text[written.end..], &mut row.cells[cell.end..]);
            (written.end, cell.end) = (written.end + read_len, cell.end + cell_len);
            if let ReadFieldResult::Field { record_end } = result {
                let text_end = written.end - 1;
                if !is_well_quoted(&row.text[written.start..text_end], &row.cells[cell.clone()]) {
                    bail!(
                        "line {line} has a quote that does not end with its cell; {QUOTE_ADVICE}"
                    );
                }
                let is_enclosed = row.text[written.start] == QUOTE;
                row.quotes.enclose_a_cell |= is_enclosed;
                row.quotes.stand_in_a_cell |=
                    !is_enclosed && row.cells[cell.clone()].contains(&QUOTE);
                push_cell(ranges, cell.clone(), row.line)?;
                if record_end {
                    row.text.truncate(text_end);
                    ensure!(text_end <= lines.max_bytes(), too_long(row.line));
                    return Ok(());
                }
                (written.start, cell.start, line) = (written.end, cell.end, lines.number());
            } else {
                ensure!(row.text.len() <= lines.max_bytes(), too_long(line));
                ensure!(lines.advance()?, "line {line} has an unclosed quote; {QUOTE_ADVICE}");
                row.append(lines);
                row.quotes.span_lines = true;
            }
        }
    }
}

impl QuotedRow {
    fn append(&mut self, lines: &Lines<'_>) {
        self.text.extend(lines.text());
        self.text.extend(if lines.ending().is_empty() { b"\n" } else { lines.ending() });
        // The parser then never runs out of room.
        self.cells.resize(self.text.len() + 1, 0);
    }
}

#[inline(always)]
fn push_cell(ranges: &mut Vec<Range<usize>>, cell: Range<usize>, line: u64) -> Result<()> {
    ensure!(
        ranges.len() < MAX_CELLS,
        "line {line} has over {MAX_CELLS} columns; check --delimiter"
    );
    ranges.push(cell);
    Ok(())
}

/// Whether a cell that starts with a quote ends with one, and has all others doubled.
fn is_well_quoted(written: &[u8], cell: &[u8]) -> bool {
    match written {
        [QUOTE, inner @ .., QUOTE] => inner.len() == cell.len() + memchr_iter(QUOTE, cell).count(),
        _ => written.first() != Some(&QUOTE),
    }
}

fn too_long(line: u64) -> String {
    format!("line {line} has an unclosed quote, or a row longer than --max-row; {QUOTE_ADVICE}")
}
