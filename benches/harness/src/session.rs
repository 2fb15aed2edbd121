//! One run of an experiment: its flags, its rounds and where its results go.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

use crate::journal::Journal;

/// The flags that every experiment takes.
#[derive(clap::Args)]
pub struct Flags {
    /// Run only if the experiment's name contains this
    filter: Option<String>,
    /// Use the full sizes and lengths, not the quick ones
    #[arg(long)]
    full: bool,
    /// Rounds for each variant
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    rounds: Option<u16>,
    /// Keep the figures of the last run, which had the same flags, and add the missing ones
    #[arg(long)]
    resume: bool,
    /// Start no round after this time; --resume goes on from there
    #[arg(long, value_name = "SECONDS")]
    stop_after: Option<f64>,
    /// The folder for figures, plots and scratch files [default: under target/tmp]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
    /// Passed by test runners, which find no test here
    #[arg(long, hide = true)]
    list: bool,
    #[arg(long, hide = true)]
    format: Option<String>,
    #[arg(long, hide = true)]
    ignored: bool,
    #[arg(long, short, hide = true)]
    quiet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// Under `cargo test`: only enough to show that the experiment works.
    Smoke,
    Quick,
    Full,
}

impl Flags {
    /// For a program that `cargo bench` does not start.
    pub fn measuring(self) -> Self {
        Self { bench: true, ..self }
    }

    fn length(&self) -> Length {
        match (self.full, self.bench) {
            (true, _) => Length::Full,
            (false, true) => Length::Quick,
            (false, false) => Length::Smoke,
        }
    }
}

pub struct Session {
    flags: Flags,
    folder: PathBuf,
    journal: Journal,
    started: Instant,
    cut_short: bool,
}

impl Session {
    /// Starts the experiment called `name`, unless the flags leave it out.
    pub fn start(name: &str, flags: Flags, default_out: impl AsRef<Path>) -> Result<Option<Self>> {
        if flags.list || flags.filter.as_ref().is_some_and(|filter| !name.contains(filter)) {
            return Ok(None);
        }
        let out = flags.out.as_deref().unwrap_or(default_out.as_ref());
        let folder = out.join(format!("{name}-{:?}", flags.length()).to_lowercase());
        fs::create_dir_all(&folder)?;
        let journal = Journal::open(&folder.join("figures.tsv"), flags.resume)?;
        eprintln!("{name}: figures and plots go to {}", folder.display());
        Ok(Some(Self { flags, folder, journal, started: Instant::now(), cut_short: false }))
    }

    pub fn length(&self) -> Length {
        self.flags.length()
    }

    /// The rounds that were asked for, or else `default`.
    pub fn rounds_or(&self, default: usize) -> usize {
        self.flags.rounds.map_or(default, usize::from)
    }

    /// A folder on the same disk as the results, as the system's own may be in memory.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.folder)?)
    }

    pub fn plot_path(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension("svg")
    }

    pub fn figures(&self, cell: &str, variant: &str) -> &[f64] {
        self.journal.figures(cell, variant)
    }

    pub fn record(&mut self, cell: &str, variant: &str, figure: f64) -> Result<()> {
        self.journal.record(cell, variant, figure)
    }

    /// Whether a variant has fewer than `rounds` figures, and there is time for another.
    pub fn wants(&mut self, cell: &str, variant: &str, rounds: usize) -> bool {
        let is_short = self.figures(cell, variant).len() < rounds;
        let elapsed = self.started.elapsed().as_secs_f64();
        self.cut_short |= is_short && self.flags.stop_after.is_some_and(|limit| elapsed > limit);
        is_short && !self.cut_short
    }

    /// Measures each of `variants` once, in a seeded order that changes from round to round, so
    /// that neither drift nor a place in the order favours one. `measure` gets its position.
    pub fn round(
        &mut self,
        cell: &str,
        variants: &[impl AsRef<str>],
        mut measure: impl FnMut(usize) -> Result<f64>,
    ) -> Result<()> {
        let mut order: Vec<_> = (0..variants.len()).collect();
        let round = self.figures(cell, variants[0].as_ref()).len();
        // Every other round mirrors the one before it.
        fastrand::Rng::with_seed(round as u64 / 2).shuffle(&mut order);
        if round % 2 == 1 {
            order.reverse();
        }
        let mut figures = vec![0.0; variants.len()];
        for position in order {
            figures[position] = measure(position)?;
        }
        let mut measured = variants.iter().zip(figures);
        measured.try_for_each(|(variant, figure)| self.record(cell, variant.as_ref(), figure))
    }

    /// Runs the missing rounds of a cell.
    pub fn rounds(
        &mut self,
        cell: &str,
        variants: &[&str],
        rounds: usize,
        mut measure: impl FnMut(usize) -> Result<f64>,
    ) -> Result<()> {
        while self.wants(cell, variants[0], rounds) {
            self.round(cell, variants, &mut measure)?;
        }
        Ok(())
    }

    /// Prints what `report` makes of the figures, if they are all there.
    pub fn finish(self, report: impl FnOnce(&Self) -> Result<String>) -> Result<()> {
        if self.cut_short {
            eprintln!("Stopped with rounds missing. Add --resume to go on.");
            return Ok(());
        }
        let text = report(&self)?;
        println!("\n{text}");
        Ok(fs::write(self.folder.join("report.md"), text)?)
    }
}
