//! Building every table of a dump.

use anyhow::{Context, Result, bail, ensure};
use hashindex::Draft;

use super::{Args, Built, Job};
use crate::dump_format::{FIRST_LINE, Heading, LAST_LINE, is_entry};
use crate::input::Lines;
use crate::table::title;
use crate::units::counted;

struct Restore<'a> {
    job: &'a Job<'a>,
    /// Between tables, at the line that follows the last entry.
    lines: Lines<'a>,
    /// The tables so far that have entries.
    filled: Vec<String>,
}

pub(super) fn load<'a>(job: &'a Job<'a>, mut draft: Draft, mut lines: Lines<'a>) -> Result<Built> {
    let Args { key, value, offsets, key_type, multi, table, .. } = job.args;
    ensure!(
        key.is_empty()
            && key_type.is_empty()
            && value.is_none()
            && table.is_none()
            && !offsets
            && !multi,
        "this is a dump, which describes its own tables; leave out --key and the like"
    );
    lines.allow_any_entry();
    let is_dump = lines.advance()? && lines.text() == FIRST_LINE.as_bytes();
    ensure!(is_dump, "line 1 is not \"{FIRST_LINE}\", so this is no dump that can be read");

    let mut restore = Restore { job, lines, filled: Vec::new() };
    let (mut main_table, mut table_count) = (String::new(), 0);
    restore.advance()?;
    while restore.lines.text() != LAST_LINE.as_bytes() {
        let heading = Heading::parse(restore.lines.text()).with_context(|| restore.place())?;
        draft = restore.load_table(draft, &heading).with_context(|| title(&heading.name))?;
        if heading.is_main && !heading.name.is_empty() {
            ensure!(main_table.is_empty(), "the dump has two main tables");
            main_table = heading.name;
        }
        table_count += 1;
    }
    while restore.lines.advance()? {
        ensure!(restore.lines.text().is_empty(), "{} follows {LAST_LINE}", restore.place());
    }
    ensure!(table_count > 0, "the dump has no table");
    let origin = format!("a dump of {}", counted(table_count, "table", "tables"));
    Ok(Built { draft, main_table, filled: restore.filled, origin, warnings: Vec::new() })
}

impl Restore<'_> {
    fn place(&self) -> String {
        format!("line {}", self.lines.number())
    }

    /// Moves to the next line that is not empty.
    fn advance(&mut self) -> Result<()> {
        while self.lines.advance()? {
            if !self.lines.text().is_empty() {
                return Ok(());
            }
        }
        bail!("the dump is cut short: it stops at {} without {LAST_LINE}", self.place())
    }

    fn load_table(&mut self, draft: Draft, heading: &Heading) -> Result<Draft> {
        let mut options = heading.layout.add_to(self.job.options.clone());
        if let Some(secret) = heading.fingerprint_secret {
            options = options.fingerprints_under(secret);
        }
        let loader = options.add_any_draft_table(draft, &heading.name, heading.kind);
        let mut loader = loader.with_context(|| self.place())?;
        let layout = heading.layout.as_stored_in(heading.kind);
        self.advance()?;
        self.filled.extend(is_entry(self.lines.text()).then(|| heading.name.clone()));
        while is_entry(self.lines.text()) {
            let entry = layout.parse_entry(self.lines.text(), true);
            let added = entry.and_then(|(key, value)| Ok(loader.add(key, value)?));
            added.with_context(|| self.place())?;
            self.advance()?;
        }
        Ok(loader.finish()?)
    }
}
