//! The progress bar, which is drawn only on a terminal and leaves nothing behind.

use std::io::Read;
use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const READING: &str = "reading {wide_bar} {percent:>3}% of {total_bytes}, {eta} left";
const READING_A_STREAM: &str = "reading {spinner} {bytes}, {bytes_per_sec}";
const WRITING: &str = "writing {wide_bar} {percent:>3}% of {human_len} rows, {eta} left";
const WORKING: &str = "{msg} {spinner} {elapsed}";

/// Dropping any clone clears the bar, so that an error's message gets a line of its own.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(is_quiet: bool) -> Self {
        let target = if is_quiet { ProgressDrawTarget::hidden } else { ProgressDrawTarget::stderr };
        Self(ProgressBar::with_draw_target(None, target()))
    }

    /// For work whose end cannot be foreseen.
    pub fn spinner(activity: &'static str) -> Self {
        let progress = Self::new(false);
        progress.start(WORKING, None);
        progress.0.set_message(activity);
        progress.0.enable_steady_tick(Duration::from_millis(100));
        progress
    }

    fn start(&self, template: &str, len: Option<u64>) {
        self.0.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        self.0.reset();
        match len {
            Some(len) => self.0.set_length(len),
            None => self.0.unset_length(),
        }
    }

    /// Follows the reading of `input`.
    pub fn reading<R: Read>(&self, input: R, size_bytes: Option<u64>) -> impl Read + use<R> {
        self.start(if size_bytes.is_some() { READING } else { READING_A_STREAM }, size_bytes);
        self.0.wrap_read(input)
    }

    /// Turns from the reading to the writing that [`Self::on_load`] hears of.
    pub fn start_writing(&self, row_count: u64) {
        self.start(WRITING, Some(row_count));
    }

    pub fn on_load(&self) -> impl Fn(hashindex::Progress) -> ControlFlow<()> + use<> {
        let bar = self.0.clone();
        move |progress| {
            if progress.written > 0 {
                bar.set_position(progress.written);
            }
            ControlFlow::Continue(())
        }
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
