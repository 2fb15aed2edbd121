//! Rows of a table that can be read in two ways, which the user has to be told of.

use anyhow::{Result, ensure};
use memchr::{memchr_iter, memchr2};

use super::blocks::Findings;
use super::{InputArgs, Row};

const CHOICE: &str = "pass --no-quotes if quotes are ordinary characters here, or else --quotes";
const TOTAL_LABELS: [&[u8]; 3] = [b"total", b"totals", b"grand total"];

#[derive(Clone)]
pub(super) struct Doubts {
    delimiter: u8,
    /// The user has not said what quotes mean.
    doubts_quotes: bool,
    /// Empty if there is no header. No row is empty.
    header: Vec<u8>,
    /// The line of the latest row, if that row is labelled as a total.
    total: Option<u64>,
    // Each of the following is the first line of its kind.
    repeated_header: Option<u64>,
    swallowed_rows: Option<u64>,
    quoted_cell: Option<u64>,
    bare_quote: Option<u64>,
}

impl Doubts {
    pub fn new(delimiter: u8, first: &Row<'_>, args: &InputArgs) -> Self {
        Self {
            delimiter,
            doubts_quotes: !args.quotes,
            header: if args.no_header { Vec::new() } else { first.text.into() },
            total: None,
            repeated_header: None,
            swallowed_rows: None,
            quoted_cell: None,
            bare_quote: None,
        }
    }

    #[inline(always)]
    pub fn check_data(&mut self, row: &Row<'_>) {
        let label = row.cells.get(0);
        let is_total = TOTAL_LABELS.iter().any(|total| label.eq_ignore_ascii_case(total));
        self.total = is_total.then_some(row.line);
        if row.text == self.header {
            self.repeated_header.get_or_insert(row.line);
        }
    }

    /// Looks for signs that the row's writer meant its quotes as ordinary characters.
    pub fn check_quotes(&mut self, row: &Row<'_>, quotes: Quotes) -> Result<()> {
        if !self.doubts_quotes {
            return Ok(());
        }
        let is_tsv = self.delimiter == b'\t';
        if is_tsv {
            self.quoted_cell = self.quoted_cell.or(quotes.enclose_a_cell.then_some(row.line));
            self.bare_quote = self.bare_quote.or(quotes.stand_in_a_cell.then_some(row.line));
        }
        if !quotes.span_lines {
            return Ok(());
        }
        // Most TSV has no quoting, and a cell seldom has a tab. In CSV, quoting is the standard.
        let holds_rows =
            |cell: &[u8]| cell.contains(&b'\t') && memchr2(b'\n', b'\r', cell).is_some();
        ensure!(
            !(is_tsv && row.cells.iter().any(holds_rows)),
            "line {} opens a quote that takes in tabs and further lines; {CHOICE}",
            row.line
        );
        let width = row.cells.ranges.len();
        let is_row = |line: &[u8]| memchr_iter(self.delimiter, line).count() + 1 == width;
        let lines = row.text.split(|byte| b"\r\n".contains(byte));
        if self.swallowed_rows.is_none() && lines.filter(|line| !line.is_empty()).all(is_row) {
            self.swallowed_rows = Some(row.line);
        }
        Ok(())
    }

    pub fn into_warnings(self) -> Vec<String> {
        let repeated_header = (self.repeated_header)
            .map(|line| format!("line {line} repeats the header, and was read as data"));
        let swallowed_rows = self.swallowed_rows.map(|line| {
            format!("line {line} opens a quote that takes in lines that look like rows; {CHOICE}")
        });
        let dropped_quotes = self.quoted_cell.zip(self.bare_quote).map(|(quoted, bare)| {
            format!(
                "the quotes around a cell of line {quoted} were dropped, though line {bare} has a \
                 quote that quotes nothing; {CHOICE}"
            )
        });
        let total =
            self.total.map(|line| format!("line {line} looks like a total, and was read as data"));
        [repeated_header, swallowed_rows, dropped_quotes, total].into_iter().flatten().collect()
    }
}

impl Findings for Doubts {
    fn extend(&mut self, later: Self) {
        self.total = later.total;
        self.repeated_header = self.repeated_header.or(later.repeated_header);
        self.swallowed_rows = self.swallowed_rows.or(later.swallowed_rows);
        self.quoted_cell = self.quoted_cell.or(later.quoted_cell);
        self.bare_quote = self.bare_quote.or(later.bare_quote);
    }
}

/// What the quotes of one row do.
#[derive(Clone, Copy, Default)]
pub(super) struct Quotes {
    pub enclose_a_cell: bool,
    pub stand_in_a_cell: bool,
    pub span_lines: bool,
}
