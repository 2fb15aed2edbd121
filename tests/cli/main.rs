//! The command `hashindex`, run as a user runs it.

mod build;
mod dump;
mod entries;
mod inputs;
mod processes;
mod shell;
mod types;
mod upkeep;
