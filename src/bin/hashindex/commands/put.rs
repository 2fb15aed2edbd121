//! `hashindex put`: storing entries, as one durable commit.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use hashindex::{Batch, HashIndex};

use crate::Outcome;
use crate::input::Lines;
use crate::keys::{EmptyKeys, bytes_of};
use crate::output::{say, warn};
use crate::table::TableArgs;

pub const EXAMPLES: &str = "\
Examples:
  hashindex put users.idx ada@example.org 1815
  hashindex put people.idx Lovelace Ada 1815
  hashindex put users.idx --stdin < changes.tsv";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    at: TableArgs,
    /// The key, one argument for each of its fields, and then the value
    #[arg(value_names = ["KEY", "VALUE"], num_args = 1.., allow_negative_numbers = true)]
    #[arg(required_unless_present = "stdin")]
    entry: Vec<OsString>,
    /// Read entries from standard input: one a line, with a tab after each field of the key
    #[arg(long, conflicts_with = "entry")]
    stdin: bool,
    /// Keys and values are escaped as in a dump: \t \n \r \\ \xNN
    #[arg(short, long)]
    escaped: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    ensure!(args.entry.len() != 1, "give a value after the key");
    let path = &args.at.index;
    let is_new = args.at.table.is_none() && !path.exists();
    let index = if is_new { HashIndex::open_or_create(path)? } else { HashIndex::open(path)? };
    if is_new {
        say(format_args!("Created {}", path.display()));
    }
    let table = args.at.open_in(&index)?;
    let (mut batch, mut empty_keys) = (Batch::new(), EmptyKeys::default());
    let mut insert = |(key, value)| batch.table(&table.handle).insert(key, value);

    if let [key @ .., value] = &bytes_of(&args.entry)[..] {
        let key = table.layout.key.parse(key, args.escaped)?;
        insert((key, table.layout.value.parse_line(value, args.escaped)?));
    } else {
        let mut lines = Lines::of_stdin()?;
        while lines.advance_to_plain_row()? {
            if !lines.text().is_empty() {
                let entry = table.layout.parse_entry(lines.text(), args.escaped);
                insert(entry.with_context(|| format!("line {}", lines.number()))?);
                if lines.text().iter().take(table.layout.key.count()).all(|&byte| byte == b'\t') {
                    empty_keys.add(lines.number());
                }
            }
        }
    }
    index.commit(&batch)?;
    index.close()?;
    empty_keys.warning().into_iter().for_each(warn);
    Ok(Outcome::Done)
}
