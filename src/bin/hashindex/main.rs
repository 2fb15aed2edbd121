//! The command `hashindex`: builds, reads and looks after index files.
//!
//! `commands` has a file for each subcommand, `input` reads what `build` is given, and the other
//! modules hold what the subcommands share. All of it uses the library's public interface alone.

mod commands;
mod dump_format;
mod escape;
mod input;
mod interrupt;
mod keys;
mod layout;
mod notes;
mod output;
mod progress;
mod replace;
mod signals;
mod stored_types;
mod table;
mod units;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use output::{Output, is_closed_pipe, say};

const EXAMPLES: &str = "\
Examples:
  hashindex build users.idx users.csv --key email --value id
  hashindex get users.idx ada@example.org
  hashindex stats users.idx

`hashindex COMMAND --help` has more.";

/// Builds, reads and looks after crash-safe hash indexes
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// How a command ended that met no error.
enum Outcome {
    Done,
    /// A key was absent, or the index is damaged.
    Wanting,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(misuse) => {
            say(misuse);
            return ExitCode::from(2);
        }
    };
    let mut out = Output::default();
    let outcome = cli.command.run(&mut out);
    let flushed = out.flush();
    match outcome.and_then(|outcome| flushed.map(|()| outcome)) {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Wanting) => ExitCode::from(1),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("hashindex: {error:#}"));
            ExitCode::from(2)
        }
    }
}
