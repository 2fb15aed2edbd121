//! The Markdown tables: ratios, every store's figures, and costs.

mod plots;
mod text;

use harness::stats::{median, spread};
use harness::text::{count, times};
use harness::{Figures, Markdown};
pub use plots::plot_ingest;
pub use text::figure;
use text::{data_label, title};

use crate::measure::{Case, Unit};
use crate::stores::StoreId;

/// A case that has been run, which knows its rows among the figures.
pub struct Line {
    pub case: Case,
    /// The entries that the data really had. A real source may hold fewer than were asked for.
    pub entries: usize,
    pub stores: Vec<StoreId>,
}

impl Line {
    /// Names the row in which each store is a variant.
    pub fn row(&self) -> String {
        format!("{}, {}", title(self.case.measure), self.data())
    }

    /// Names the row in which each of a store's costs is a variant.
    pub fn cost_row(&self, store: StoreId) -> String {
        format!("{}: {store}", self.row())
    }

    /// Returns the peer with the best median, and that median.
    pub fn best_peer(&self, figures: &Figures) -> Option<(StoreId, f64)> {
        let peers = self.stores.iter().filter(|store| store.is_peer());
        let medians = peers.filter_map(|&store| Some((store, figures.median(&self.row(), store)?)));
        medians.max_by(|a, b| self.case.measure.unit().advantage(a.1, b.1).total_cmp(&1.0))
    }

    fn data(&self) -> String {
        data_label(self.case.workload.shape, self.entries)
    }
}

pub fn tables(figures: &Figures, lines: &[Line]) -> String {
    let rows: Vec<_> = lines.iter().map(Line::row).collect();
    let details = figures.table("Work and data", &rows, |row, all| {
        let line = lines.iter().find(|line| line.row() == row).expect("a line named the row");
        let spread = spread(all).map(|spread| format!(" ±{:.0}%", 100.0 * spread));
        figure(line.case.measure.unit(), median(all)) + &spread.unwrap_or_default()
    });
    let mut text = format!("{}\n{details}", ratios(figures, lines));

    let rates = lines.iter().filter(|line| line.case.measure.unit() == Unit::PerSecond);
    let mut rows: Vec<_> =
        rates.flat_map(|line| line.stores.iter().map(|&store| line.cost_row(store))).collect();
    rows.retain(|row| figures.rows().contains(row));
    if !rows.is_empty() {
        text += &format!("\n{}", figures.table("Costs", &rows, |_, all| count(median(all))));
    }
    text
}

/// Sets each figure that is not a peer's against the best peer's.
fn ratios(figures: &Figures, lines: &[Line]) -> Markdown {
    let mut table = Markdown::new("Work", ["Data", "Ours", "Against", "Ratio"]);
    for line in lines {
        let (measure, unit) = (line.case.measure, line.case.measure.unit());
        let peers_case = Case { measure: measure.for_peers(), ..line.case };
        let rivals = lines.iter().filter(|other| [line.case, peers_case].contains(&other.case));
        let best = (rivals.filter_map(|other| Some((other.case, other.best_peer(figures)?))))
            .max_by(|(_, a), (_, b)| unit.advantage(a.1, b.1).total_cmp(&1.0));
        for &store in line.stores.iter().filter(|store| !store.is_peer()) {
            let ours = median(figures.of(&line.row(), store));
            let (mut work, mut against, mut ratio) = (title(measure), String::new(), String::new());
            if store != StoreId::Hashindex {
                work += &format!(" ({store})");
            }
            if let Some((peers_case, (peer, theirs))) = best {
                against = format!("{peer} {}", figure(unit, theirs));
                if peers_case != line.case {
                    against += &format!(" ({})", title(peers_case.measure).to_lowercase());
                }
                ratio = times(unit.advantage(ours, theirs));
            }
            table.row(work, [line.data(), figure(unit, ours), against, ratio]);
        }
    }
    table
}
