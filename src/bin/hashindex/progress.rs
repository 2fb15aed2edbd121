//! The progress bar, which is drawn only on a terminal and leaves nothing behind.
//!
//! The usual crate for this links the C maths library, and loading that would add a sixth to the
//! time of every `get`.

use std::io::{self, IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::units::{Count, Size};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const BAR_WIDTH: u64 = 24;

/// Dropping any clone clears the bar, so that an error's message gets a line of its own.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Absent while there is nothing to show.
    task: Option<Task>,
    done: u64,
    /// The columns that the bar takes on the screen.
    drawn_width: usize,
}

#[derive(Clone, Copy)]
enum Task {
    Reading { size_bytes: Option<u64> },
    Writing { row_count: u64 },
    Endless { activity: &'static str },
}

impl Progress {
    pub fn new(is_quiet: bool) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        if !is_quiet && io::stderr().is_terminal() {
            let (watched, started) = (Arc::downgrade(&state), Instant::now());
            thread::spawn(move || {
                loop {
                    thread::sleep(REDRAW_INTERVAL);
                    let Some(state) = watched.upgrade() else { return };
                    state.lock().draw(started.elapsed());
                }
            });
        }
        Self(state)
    }

    /// For work whose end cannot be foreseen.
    pub fn endless(activity: &'static str) -> Self {
        let progress = Self::new(false);
        progress.start(Task::Endless { activity });
        progress
    }

    fn start(&self, task: Task) {
        let mut state = self.0.lock();
        (state.task, state.done) = (Some(task), 0);
    }

    /// Follows the reading of `input`.
    pub fn reading<R: Read>(&self, input: R, size_bytes: Option<u64>) -> impl Read + use<R> {
        self.start(Task::Reading { size_bytes });
        Counted { input, state: self.0.clone() }
    }

    /// Turns from the reading to the writing that [`Self::on_load`] hears of.
    pub fn start_writing(&self, row_count: u64) {
        self.start(Task::Writing { row_count });
    }

    pub fn on_load(&self) -> impl Fn(hashindex::Progress) -> ControlFlow<()> + use<> {
        let state = self.0.clone();
        move |progress| {
            if progress.written > 0 {
                state.lock().done = progress.written;
            }
            ControlFlow::Continue(())
        }
    }

    pub fn clear(&self) {
        let mut state = self.0.lock();
        state.task = None;
        state.show("");
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

impl State {
    fn draw(&mut self, elapsed: Duration) {
        let line = match self.task {
            None => return,
            Some(Task::Reading { size_bytes: None }) => format!("reading {}", Size(self.done)),
            Some(Task::Reading { size_bytes: Some(size) }) => {
                format!("reading {} of {}", bar(self.done, size), Size(size))
            }
            Some(Task::Writing { row_count }) => {
                format!("writing {} of {} rows", bar(self.done, row_count), Count(row_count))
            }
            Some(Task::Endless { activity }) => activity.into(),
        };
        self.show(&format!("{line}, {} s", elapsed.as_secs()));
    }

    /// Writes over what was drawn before, with nothing but spaces and carriage returns.
    fn show(&mut self, line: &str) {
        let width = std::mem::replace(&mut self.drawn_width, line.chars().count());
        if width + self.drawn_width > 0 {
            let _ = io::stderr().write_all(format!("\r{line:width$}\r").as_bytes());
        }
    }
}

fn bar(done: u64, total: u64) -> String {
    let share = |whole: u64| (done.min(total) * whole / total.max(1)) as usize;
    format!(
        "{:░<width$} {:>3}%",
        "█".repeat(share(BAR_WIDTH)),
        share(100),
        width = BAR_WIDTH as usize
    )
}

struct Counted<R> {
    input: R,
    state: Arc<Mutex<State>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&len| self.state.lock().done += len as u64)
    }
}
