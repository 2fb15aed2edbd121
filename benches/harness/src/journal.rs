//! The figures of one experiment, kept in a file as they come: cell, variant and figure on a line.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub struct Journal {
    file: File,
    figures: HashMap<(String, String), Vec<f64>>,
}

impl Journal {
    /// Starts empty, or with `resume` from what the file holds.
    pub fn open(path: &Path, resume: bool) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        if !resume {
            file.set_len(0)?;
        }
        let mut journal = Self { file, figures: HashMap::new() };
        for line in fs::read_to_string(path)?.lines() {
            let fields: Vec<_> = line.split('\t').collect();
            match (&fields[..], fields.last().map(|figure| figure.parse())) {
                ([cell, variant, _], Some(Ok(figure))) => journal.remember(cell, variant, figure),
                _ => bail!("{} holds a line that is no figure: {line:?}", path.display()),
            }
        }
        Ok(journal)
    }

    pub fn record(&mut self, cell: &str, variant: &str, figure: f64) -> Result<()> {
        self.file.write_all(format!("{cell}\t{variant}\t{figure}\n").as_bytes())?;
        self.remember(cell, variant, figure);
        Ok(())
    }

    /// In the order of the rounds.
    pub fn figures(&self, cell: &str, variant: &str) -> &[f64] {
        self.figures.get(&(cell.into(), variant.into())).map_or(&[], Vec::as_slice)
    }

    fn remember(&mut self, cell: &str, variant: &str, figure: f64) {
        self.figures.entry((cell.into(), variant.into())).or_default().push(figure);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_resuming_keeps_earlier_figures() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("figures.tsv");
        Journal::open(&path, false)?.record("cell", "hash", 0.1)?;
        Journal::open(&path, true)?.record("cell", "hash", 2.0)?;
        assert_eq!(Journal::open(&path, true)?.figures("cell", "hash"), [0.1, 2.0]);
        assert_eq!(Journal::open(&path, false)?.figures("cell", "hash"), [0.0; 0]);
        Ok(())
    }
}
