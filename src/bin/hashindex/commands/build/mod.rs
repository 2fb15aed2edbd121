//! `hashindex build`: a new index from rows, or from a dump.

mod from_dump;
mod from_rows;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use hashindex::limits::MIN_MEMORY_BYTES;
use hashindex::{BulkOptions, Draft, Duplicates, Error, HashIndex, IfExists, Options, ReadMode};

use crate::input::{Format, InputArgs, Source};
use crate::interrupt::tidy_options;
use crate::layout::FieldType;
use crate::output::{file_size, say, warn};
use crate::progress::Progress;
use crate::replace::{Replace, check_main_table_is_refilled, resolve};
use crate::table;
use crate::units::{counted, parse_size};
use crate::{Outcome, dump_format, notes};

/// What the process takes besides the load: its code, the input's buffer and a cache of pages.
const OWN_BYTES: usize = 8 << 20;

pub const EXAMPLES: &str = "\
Examples:
  hashindex build users.idx users.csv --key email --value id
  hashindex build people.idx people.tsv.gz --key surname --key name
  hashindex build by-city.idx users.jsonl --key city --offsets --multi
  sha256sum * | hashindex build sums.idx - -d ' ' --no-header -k 1 --key-type hex -v 3
  hashindex dump old.idx | hashindex build new.idx -";

#[derive(clap::Args)]
pub struct Args {
    /// The index to make. An old one is replaced once the new one is whole
    index: PathBuf,
    /// The key's column, by name or by number from 1; several make a composite key
    #[arg(short, long, value_name = "COLUMN")]
    key: Vec<String>,
    /// The value's column [default: the whole row]
    #[arg(short, long, value_name = "COLUMN")]
    value: Option<String>,
    /// Store each row's byte offset in the input as its value
    #[arg(long, alias = "offset", conflicts_with = "value")]
    offsets: bool,
    /// How to store the key: one type for all its columns, or one for each [default: text]
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    key_type: Vec<FieldType>,
    /// How to store the value [default: text]
    #[arg(long, value_name = "TYPE", requires = "value")]
    value_type: Option<FieldType>,
    /// Keep every distinct value of a key
    #[arg(long, conflicts_with = "on_duplicate")]
    multi: bool,
    /// What to do with a key that comes twice
    #[arg(long, value_name = "WHAT", default_value = "error")]
    on_duplicate: OnDuplicate,
    /// Fill a named table [default: the default table, or "multi" with --multi]
    #[arg(short, long, value_name = "NAME")]
    table: Option<String>,
    /// The most memory to use; the rest is sorted on disk
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    memory: usize,
    /// Replace even an index that is damaged, or has a table that this build does not fill
    #[arg(short, long)]
    force: bool,
    /// Show no progress and no summary, only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum OnDuplicate {
    Error,
    First,
    Last,
}

/// What both kinds of build work with.
struct Job<'a> {
    args: &'a Args,
    options: BulkOptions,
    progress: &'a Progress,
}

/// An index that lacks only its notes and its name.
struct Built {
    draft: Draft,
    main_table: String,
    /// The tables of an old index that this one has entries in place of.
    filled: Vec<String>,
    /// What the summary says of the input.
    origin: String,
    warnings: Vec<String>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let started = Instant::now();
    let progress = Progress::new(args.quiet);
    let options = args.bulk_options(tidy_options(&progress)?)?;
    let mut source = Source::open(&args.input, args.offsets)?;
    // An input without --key may turn out to be a dump, which names its own tables.
    let filled = (!args.key.is_empty()).then(|| from_rows::replaced_tables(args));
    let if_exists = args.check_old_index(&source, filled.as_deref())?;
    let draft = match options.clone().if_exists(if_exists).draft(&args.index) {
        Err(Error::Locked { .. }) => bail!("{} is being built already", args.index.display()),
        draft => draft?,
    };
    let has_rows = !args.key.is_empty() || args.input.suggests_lines();
    if has_rows && args.on_duplicate == OnDuplicate::Error && !args.multi {
        source.keep_copy(&resolve(&args.index)?)?;
    }

    let job = Job { args, options, progress: &progress };
    let built = job.load(draft, &source);
    progress.clear();
    let Built { draft, main_table, filled, origin, warnings } =
        built.with_context(|| args.input.name())?;
    // Only now is it known what the input held, and the old index may have gained tables meanwhile.
    args.check_old_index(&source, Some(&filled))?;
    let index = notes::add_main_table(draft, &job.options, &main_table)?.publish()?;
    let entry_count = count_entries(&index)?;
    index.close()?;

    if !args.quiet {
        let verb = if if_exists == IfExists::Replace { "Rebuilt" } else { "Built" };
        let size = file_size(&args.index)?;
        let (name, seconds) = (args.index.display(), started.elapsed().as_secs_f64());
        let entries = counted(entry_count, "entry", "entries");
        say(format_args!("{verb} {name}: {entries} from {origin}, {size}, in {seconds:.2} s"));
    }
    warnings.iter().for_each(|warning| warn(format_args!("{}: {warning}", args.input.name())));
    Ok(Outcome::Done)
}

fn count_entries(index: &HashIndex) -> Result<u64> {
    let count = |name: &String| Ok(index.open_any_table(name)?.len()?);
    table::names(index).iter().map(count).sum()
}

impl Job<'_> {
    fn load(&self, draft: Draft, source: &Source<'_>) -> Result<Built> {
        let mut lines = source.lines(self.progress)?;
        let is_dump = self.args.input.format() == Some(Format::Dump)
            || lines.peek()?.starts_with(dump_format::FIRST_LINE.as_bytes());
        if is_dump {
            from_dump::load(self, draft, lines)
        } else {
            from_rows::load(self, draft, source, lines)
        }
    }
}

impl Args {
    /// Refuses to lose anything unasked. `filled` is absent while the new tables are unknown.
    fn check_old_index(&self, source: &Source<'_>, filled: Option<&[String]>) -> Result<IfExists> {
        let replace = Replace::SingleTable.or_any_if(self.force);
        let if_exists = replace.check(&self.index, &source.handle)?;
        if let (Some(filled), false) = (filled, self.force) {
            check_main_table_is_refilled(&self.index, filled)?;
        }
        Ok(if_exists)
    }

    fn bulk_options(&self, index: Options) -> Result<BulkOptions> {
        ensure!(self.memory >= MIN_MEMORY_BYTES, "--memory must be at least 4MiB");
        let duplicates = match self.on_duplicate {
            OnDuplicate::Error => Duplicates::Fail,
            OnDuplicate::First => Duplicates::KeepFirst,
            OnDuplicate::Last => Duplicates::KeepLast,
        };
        let load_bytes = self.memory.saturating_sub(OWN_BYTES).max(MIN_MEMORY_BYTES);
        // Pages that the load reads back through a map would count as the process's memory.
        let index = index.read_mode(ReadMode::Positioned).memory_bytes(MIN_MEMORY_BYTES);
        Ok(BulkOptions::new().index_options(index).memory_bytes(load_bytes).duplicates(duplicates))
    }
}
