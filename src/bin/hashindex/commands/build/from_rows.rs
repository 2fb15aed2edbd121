//! Building one table from the rows of a file.

use anyhow::{Error, Result, anyhow, bail, ensure};
use hashindex::{Draft, TableKind};

use super::{Args, Built, Job};
use crate::input::{self, Columns, Encode, Entry, Header, Lines, Output, Reading, Row, Source};
use crate::keys::EmptyKeys;
use crate::layout::{FieldType, Fields, Layout, Scratch};
use crate::notes;
use crate::units::counted;

/// The default table has one value for each key, so a multimap needs a name.
const MULTI_TABLE: &str = "multi";

/// How a row becomes an entry.
struct Recipe<'a> {
    args: &'a Args,
    columns: Vec<String>,
    layout: Layout,
}

pub(super) fn load(
    job: &Job<'_>,
    draft: Draft,
    source: &Source<'_>,
    lines: Lines<'_>,
) -> Result<Built> {
    let recipe = Recipe::new(job.args)?;
    let name = job.args.table.as_deref();
    ensure!(name != Some(notes::TABLE), "the table name {} is reserved", notes::TABLE);
    let table = match job.args.multi {
        true => (name.unwrap_or(MULTI_TABLE), TableKind::Multi),
        false => (name.unwrap_or_default(), TableKind::Map),
    };
    fill(job, draft, &recipe, table, lines).map_err(|error| match error.downcast_ref() {
        Some(hashindex::Error::DuplicateKey { key, .. }) => {
            recipe.explain_duplicate(key, source.lines_again(job.progress))
        }
        _ => error,
    })
}

/// The old tables that the rows are meant to replace. Without `--table`, that is the table of any
/// build that named none, with or without `--multi`.
pub(super) fn replaced_tables(args: &Args) -> Vec<String> {
    args.table.clone().map_or_else(|| vec![String::new(), MULTI_TABLE.into()], |name| vec![name])
}

fn fill(
    job: &Job<'_>,
    draft: Draft,
    recipe: &Recipe,
    (name, kind): (&str, TableKind),
    lines: Lines<'_>,
) -> Result<Built> {
    let options = recipe.layout.add_to(job.options.clone()).on_progress(job.progress.on_load());
    let mut loader = options.add_any_draft_table(draft, name, kind)?;
    let mut row_count = 0;
    let Reading { header, warnings } = recipe.for_each_entry(lines, |_, key, value| {
        row_count += 1;
        Ok(loader.add(key, value)?)
    })?;
    job.progress.start_writing(row_count);
    let draft = loader.finish()?;

    let origin = counted(row_count, "row", "rows") + &header.map(below).unwrap_or_default();
    let filled = if row_count > 0 { replaced_tables(job.args) } else { Vec::new() };
    Ok(Built { draft, main_table: name.into(), filled, origin, warnings })
}

/// Where the summary says that the rows were.
fn below(Header { line, unconfirmed_text }: Header) -> String {
    let hint = unconfirmed_text.map(|text| format!(" (pass --no-header if {text} is data)"));
    format!(" below the header on line {line}{}", hint.unwrap_or_default())
}

impl<'a> Recipe<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let mut columns = args.key.clone();
        if columns.is_empty() {
            ensure!(
                args.input.suggests_lines(),
                "choose the key's column with --key, or whole lines with --format lines"
            );
            columns.push("1".into());
        }
        let key_types = match args.key_type[..] {
            [] => vec![FieldType::Text; columns.len()],
            [for_all] => vec![for_all; columns.len()],
            _ if args.key_type.len() == columns.len() => args.key_type.clone(),
            _ => bail!("give one --key-type, or one for each --key"),
        };
        let value_type =
            if args.offsets { FieldType::U64 } else { args.value_type.unwrap_or_default() };
        columns.extend(args.value.clone());
        let layout = Layout::new(Fields::new(key_types), Fields::new(vec![value_type]));
        Ok(Self { args, columns, layout })
    }

    fn entry_of<'r>(&self, row: &Row<'r>, scratch: &'r mut [Scratch; 2]) -> Result<Entry<'r>> {
        let (Self { args, layout, .. }, [key_scratch, value_scratch]) = (self, scratch);
        let key_count = layout.key.count();
        let key = layout.key.encode(|number| row.column(number), key_scratch);
        let key = key.map_err(|error| anyhow!("{error}; mend it, or change --key-type"))?;
        let value = match args.value {
            Some(_) => layout.value.encode(|_| row.column(key_count), value_scratch)?,
            None if args.offsets => value_scratch.hold(&row.offset.to_be_bytes()),
            None => row.text,
        };
        let has_empty_key =
            (0..key_count).all(|number| row.column(number).trim_ascii_start().is_empty());
        Ok(Entry { line: row.line, key, value, has_empty_key })
    }

    /// Visits each row's line, key and value.
    fn for_each_entry(
        &self,
        lines: Lines<'_>,
        mut visit: impl FnMut(u64, &[u8], &[u8]) -> Result<()>,
    ) -> Result<Reading> {
        let (args, key_count) = (self.args, self.layout.key.count());
        let columns = Columns { all: &self.columns, key_count, are_implied: args.key.is_empty() };
        let mut empty_keys = EmptyKeys::default();
        let mut take = |entry: Entry<'_>| {
            if entry.has_empty_key {
                empty_keys.add(entry.line);
            }
            visit(entry.line, entry.key, entry.value)
        };
        let encode: &Encode<'_> = &|row, scratch| self.entry_of(row, scratch);
        let mut output = Output::new(encode, &mut take);
        let mut reading = input::for_each_row(lines, &args.input, columns, &mut output)?;
        reading.warnings.extend(empty_keys.warning());
        Ok(reading)
    }

    /// The load knows only the key, so this looks for its lines.
    fn explain_duplicate(&self, duplicate: &[u8], lines: Result<Lines<'_>>) -> Error {
        let mut found = Vec::new();
        // If the input has changed or gone, the key alone has to do.
        let _ = lines.and_then(|lines| {
            self.for_each_entry(lines, |line, key, _| {
                found.extend((key == duplicate).then_some(line));
                ensure!(found.len() < 2, "that is enough");
                Ok(())
            })
        });
        let key = self.layout.key.quoted(duplicate);
        let problem = match found[..] {
            [first, second] => {
                format!("line {second} has the duplicate key {key}, as has line {first}")
            }
            _ => format!("duplicate key {key}"),
        };
        anyhow!("{problem}; pass --on-duplicate first or last, or --multi to keep every value")
    }
}
