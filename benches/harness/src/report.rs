//! Markdown tables, and figures as text.

use std::fmt;

use crate::stats::Difference;

/// A table whose first column holds labels and whose others hold figures.
pub struct Markdown(Vec<Vec<String>>);

impl Markdown {
    pub fn new(headings: impl IntoIterator<Item: ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: ToString>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }
}

impl fmt::Display for Markdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..self.0[0].len()).filter_map(width).collect();
        for (number, row) in self.0.iter().enumerate() {
            write!(f, "| {:1$} |", row[0], widths[0])?;
            row.iter()
                .zip(&widths)
                .skip(1)
                .try_for_each(|(cell, &w)| write!(f, " {cell:>w$} |"))?;
            if number == 0 {
                write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
                widths[1..].iter().try_for_each(|&w| write!(f, "-{}:|", "-".repeat(w)))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// The estimate and its interval, in percent.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} to {})", percent(self.estimate), percent(self.low), percent(self.high))
    }
}

/// A fraction as a signed percentage.
pub fn percent(fraction: f64) -> String {
    let decimals = usize::from(fraction.abs() < 1.0);
    format!("{:+.decimals$}%", 100.0 * fraction)
}

/// A figure to three significant digits, or to all of its whole ones.
pub fn significant(figure: f64) -> String {
    let decimals = (2.0 - figure.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{figure:.decimals$}")
}

/// A count or a rate to three significant digits, as in `98.3k` and `10M`.
pub fn count(number: f64) -> String {
    let scales = [(1e6, "M"), (1e3, "k")];
    let (scale, suffix) =
        scales.into_iter().find(|(scale, _)| number >= *scale).unwrap_or((1., ""));
    let rounded: f64 = significant(number / scale).parse().expect("a number was formatted");
    format!("{rounded}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_three_digits_and_no_trailing_zeros() {
        let found = [0.0, 100.0, 1024.0, 98_304.0, 1e7].map(count);
        assert_eq!(found, ["0", "100", "1.02k", "98.3k", "10M"]);
    }
}
