//! The tables and the plots.

use anyhow::Result;
use harness::plot::{self, Content, Panel};
use harness::stats::{Difference, mean, median};
use harness::{Markdown, Session, count};

use crate::{CLIENTS, PLANTED_PER_MILLE, Plan, Variant, cell};

pub fn write(session: &Session, plan: &Plan) -> Result<String> {
    let cells: Vec<_> =
        plan.scales.iter().flat_map(|&scale| CLIENTS.map(|n| cell(scale, n))).collect();
    let report = Report { session, cells };
    for (name, variant, y_label) in [
        ("select-builds", Variant::ThisBuild, "This build, selects a second"),
        ("select-planted", Variant::Planted(50), "With 5% more work, selects a second"),
        ("select-btree", Variant::BTree, "B-tree, selects a second"),
    ] {
        plot::draw(&session.plot_path(name), 2, &report.panels(variant, y_label))?;
    }
    let baseline = plan.baseline.as_ref().map(|program| program.display().to_string());
    Ok(format!(
        "Select-only: {} runs of {:?}. The baseline is the hash index of {}.\n\n{}\n{}\n{}",
        report.figures(&report.cells[0], Variant::Baseline).len(),
        plan.duration,
        baseline.as_deref().unwrap_or("this same build"),
        report.against_baseline(Variant::ThisBuild),
        report.against_baseline(Variant::BTree),
        report.planted(),
    ))
}

struct Report<'a> {
    session: &'a Session,
    cells: Vec<String>,
}

impl Report<'_> {
    fn figures(&self, cell: &str, variant: Variant) -> &[f64] {
        self.session.figures(cell, &variant.name())
    }

    fn difference(&self, cell: &str, variant: Variant) -> Difference {
        Difference::paired(self.figures(cell, Variant::Baseline), self.figures(cell, variant))
    }

    fn against_baseline(&self, variant: Variant) -> Markdown {
        let heading = format!("Baseline / {}", variant.name());
        let mut table =
            Markdown::new([&heading, "Median", "Mean", "Difference (95% interval)", "Differs"]);
        for cell in &self.cells {
            let both = |summary: fn(&[f64]) -> f64| {
                let sides = [Variant::Baseline, variant];
                sides.map(|side| count(summary(self.figures(cell, side)))).join(" / ")
            };
            let difference = self.difference(cell, variant);
            let verdict = if difference.is_significant() { "yes" } else { "no" };
            table.row([cell, &both(median), &both(mean), &difference.to_string(), verdict]);
        }
        table
    }

    fn planted(&self) -> Markdown {
        let mut table = Markdown::new(["Planted".to_owned()].iter().chain(&self.cells));
        for variant in PLANTED_PER_MILLE.map(Variant::Planted) {
            let found = self.cells.iter().map(|cell| self.difference(cell, variant).to_string());
            table.row([variant.name()].into_iter().chain(found));
        }
        let smallest = self.cells.iter().map(|cell| {
            let largest_first = PLANTED_PER_MILLE.map(Variant::Planted).into_iter().rev();
            let detected = largest_first.take_while(|&size| self.difference(cell, size).high < 0.0);
            detected.last().map_or("none".into(), Variant::name)
        });
        table.row(["Detected from".to_owned()].into_iter().chain(smallest));
        table
    }

    fn panels(&self, variant: Variant, y_label: &'static str) -> Vec<Panel> {
        let panel = |cell: &String| {
            let [x, y] = [Variant::Baseline, variant].map(|side| self.figures(cell, side).to_vec());
            let (title, x_label) = (cell.clone(), "Baseline, selects a second");
            Panel { title, x_label, y_label, content: Content::Sorted { x, y } }
        };
        self.cells.iter().map(panel).collect()
    }
}
