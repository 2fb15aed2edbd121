//! Telling from the first rows where the header is, and which delimiter it has.

use anyhow::{Result, bail, ensure};

use super::{Columns, Delimited, Format, InputArgs, Lines};
use crate::escape::quoted;

const DELIMITERS: [u8; 4] = [b'\t', b',', b';', b'|'];
/// How far down a header is looked for.
const SAMPLE_ROWS: usize = 20;

pub(super) enum Shape {
    Lines,
    Table { delimiter: u8, title_rows: usize },
}

/// The first rows, as one delimiter cuts them.
struct Sample {
    delimiter: u8,
    rows: Vec<SampleRow>,
}

struct SampleRow {
    width: usize,
    /// The cells that are not empty.
    filled: usize,
    starts_filled: bool,
    has_columns: bool,
}

impl Sample {
    fn new(head: &[u8], delimiter: u8, args: &InputArgs, columns: Columns<'_>) -> Self {
        let mut lines = Lines::new(head, head.len());
        let mut reader = Delimited::new(&mut lines, delimiter, !args.no_quotes);
        let mut rows = Vec::new();
        // An error means a wrong delimiter, or comes again when the rows are read in earnest.
        while rows.len() < SAMPLE_ROWS && reader.advance().unwrap_or(false) {
            let cells: Vec<_> = reader.cells().iter().collect();
            rows.push(SampleRow {
                width: cells.len(),
                filled: cells.iter().filter(|cell| !cell.is_empty()).count(),
                starts_filled: !cells[0].is_empty(),
                has_columns: columns.find(&cells, !args.no_header).is_ok(),
            });
        }
        Self { delimiter, rows }
    }

    /// The first row with the columns. It may follow a title only if it is known by its names,
    /// and is fuller than each row above it, so that no row of data is taken for it.
    fn header(&self, goes_by_name: bool) -> Option<usize> {
        let at = self.rows.iter().position(|row| row.has_columns)?;
        let is_title = |row: &SampleRow| goes_by_name && row.filled < self.rows[at].filled;
        self.rows[..at].iter().all(is_title).then_some(at)
    }

    fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.width)
    }

    /// Whether a lone cell stands above a table.
    fn seems_to_have_title(&self) -> bool {
        let is_lone = |row: &&SampleRow| row.filled == 1 && row.starts_filled;
        let title_rows = self.rows.iter().take_while(is_lone).count();
        match &self.rows[title_rows..] {
            [header, data @ ..] if title_rows > 0 && !data.is_empty() => {
                header.width > 1 && data.iter().all(|row| row.width == header.width)
            }
            _ => false,
        }
    }
}

pub(super) fn find_shape(
    lines: &mut Lines<'_>,
    args: &InputArgs,
    columns: Columns<'_>,
) -> Result<Shape> {
    let declared = declared_delimiter(lines)?;
    let given = args.delimiter.or(declared);
    let head = lines.peek()?;
    ensure!(
        args.format().is_some() || !head.starts_with(b"{\""),
        "this looks like JSON Lines; pass --format jsonl, or another --format"
    );
    let samples: Vec<_> = (given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter())
        .map(|&delimiter| Sample::new(head, delimiter, args, columns))
        .collect();
    let goes_by_name = columns.have_a_name() && !args.no_header;
    if !goes_by_name && !args.no_header && samples.iter().any(Sample::seems_to_have_title) {
        bail!(
            "line {} looks like a title, not a header; name the columns, or pass --skip with the \
             number of lines above the header (or above the data, with --no-header)",
            lines.number() + 1
        );
    }

    let fits = samples.iter().filter_map(|sample| Some((sample, sample.header(goes_by_name)?)));
    let is_tsv = args.format() == Some(Format::Tsv);
    let cuts = |(sample, header): &(&Sample, usize)| {
        sample.rows[*header].width > 1 || is_tsv && sample.delimiter == b'\t'
    };
    let cutting: Vec<_> = fits.filter(cuts).collect();
    let table = |(sample, title_rows): (&Sample, usize)| {
        Ok(Shape::Table { delimiter: sample.delimiter, title_rows })
    };
    match cutting[..] {
        // A tab is seldom part of a cell, and a bar seldom a delimiter.
        [first, second, ..] if first.0.delimiter != b'\t' && second.0.delimiter != b'|' => bail!(
            "line {} could be cut at {} or at {}; choose with --delimiter",
            lines.number() + 1,
            quoted([first.0.delimiter]),
            quoted([second.0.delimiter])
        ),
        [first, ..] => table(first),
        // One column, or the wrong ones. The likeliest delimiter gives the most helpful error.
        [] => match samples.iter().filter(|sample| sample.width() > 1).max_by_key(|s| s.width()) {
            Some(widest) => table((widest, 0)),
            None if args.format().is_none() && given.is_none() && columns.are_all_first() => {
                Ok(Shape::Lines)
            }
            None => Ok(Shape::Table { delimiter: given.unwrap_or(b','), title_rows: 0 }),
        },
    }
}

/// Takes a first line such as `sep=;`, by which Excel is told the delimiter.
fn declared_delimiter(lines: &mut Lines<'_>) -> Result<Option<u8>> {
    match *lines.peek()? {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]
            if DELIMITERS.contains(&delimiter) =>
        {
            lines.advance().map(|_| Some(delimiter))
        }
        _ => Ok(None),
    }
}
