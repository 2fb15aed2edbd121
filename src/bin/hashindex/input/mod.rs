//! Reading the input of `build`: from bytes to lines, from lines to rows.

mod blocks;
mod columns;
mod decode;
mod delimited;
mod doubts;
mod gzip;
mod header;
mod json;
mod lines;
mod options;
mod source;

use std::ops::Range;

use anyhow::{Result, ensure};

pub use blocks::{Encode, Entry, Output};
pub use columns::Columns;
pub use lines::Lines;
pub use options::{Format, InputArgs};
pub use source::Source;

use blocks::VisitRow;
use delimited::Delimited;
use header::Shape;

/// One row, and the columns that were asked for.
pub struct Row<'a> {
    /// The number of its first line, from 1.
    pub line: u64,
    pub offset: u64,
    /// As it stands in the input, without the line's end.
    pub text: &'a [u8],
    cells: Cells<'a>,
    /// The cell of each column that was asked for.
    picks: &'a [usize],
}

impl<'a> Row<'a> {
    /// The cell of the `number`th column that was asked for, from 0.
    #[inline]
    pub fn column(&self, number: usize) -> &'a [u8] {
        self.cells.get(self.picks[number])
    }

    fn of_line(lines: &'a Lines<'_>, cells: Cells<'a>, picks: &'a [usize]) -> Self {
        Self { line: lines.number(), offset: lines.offset(), text: lines.text(), cells, picks }
    }
}

/// The cells of a row, without their quotes.
#[derive(Clone, Copy)]
struct Cells<'a> {
    bytes: &'a [u8],
    ranges: &'a [Range<usize>],
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn get(self, number: usize) -> &'a [u8] {
        &self.bytes[self.ranges[number].clone()]
    }

    fn iter(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        (0..self.ranges.len()).map(move |number| self.get(number))
    }
}

/// What the user should know of how the input was read.
#[derive(Default)]
pub struct Reading {
    pub header: Option<Header>,
    pub warnings: Vec<String>,
}

pub struct Header {
    pub line: u64,
    /// The row, if no column was asked for by name, so that it may have been data after all.
    pub unconfirmed_text: Option<String>,
}

/// Gives `output` each row but the empty ones.
pub fn for_each_row(
    mut lines: Lines<'_>,
    args: &InputArgs,
    columns: Columns<'_>,
    output: &mut Output<'_>,
) -> Result<Reading> {
    ensure!(
        args.keeps_bytes() || !lines.peek()?.iter().take(2).any(|&byte| byte == 0),
        "line 1 starts with a zero byte; for UTF-16 without a byte-order mark, pass --encoding \
         utf-16le or utf-16be"
    );
    for _ in 0..args.skip {
        ensure!(lines.advance()?, "the input ends before the lines to --skip do");
    }
    let shape = match args.format() {
        Some(Format::Jsonl) => {
            output.take_rows((&mut lines, None), &mut (), |lines, (), visit| {
                json::for_each_row(lines, columns, visit)
            })?;
            return Ok(Reading::default());
        }
        format if format == Some(Format::Lines) || columns.are_implied => Shape::Lines,
        _ => header::find_shape(&mut lines, args, columns)?,
    };
    let Shape::Table { delimiter, title_rows } = shape else {
        ensure!(columns.are_all_first(), "plain lines have only column 1; try --format csv or tsv");
        output.take_rows((&mut lines, None), &mut (), |lines, (), visit| {
            for_each_line(lines, columns, visit)
        })?;
        return Ok(Reading::default());
    };
    let mut rows = Delimited::new(&mut lines, delimiter, !args.no_quotes);
    (0..title_rows).try_for_each(|_| rows.advance().map(drop))?;
    rows.for_each_row(columns, args, output)
}

fn for_each_line(
    lines: &mut Lines<'_>,
    columns: Columns<'_>,
    visit: &mut VisitRow<'_>,
) -> Result<()> {
    let picks = vec![0; columns.all.len()];
    while lines.advance_to_plain_row()? {
        let whole = 0..lines.text().len();
        if !lines.text().trim_ascii_start().is_empty() {
            let cells = Cells { bytes: lines.text(), ranges: std::slice::from_ref(&whole) };
            visit(&Row::of_line(lines, cells, &picks))?;
        }
    }
    Ok(())
}
