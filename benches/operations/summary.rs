//! The closing tables: nanoseconds for each element, and how the variants compare.

use std::fmt;

use harness::{Markdown, significant};

use crate::common::layout::NAMES;
use crate::suite::Case;

#[derive(Default)]
pub struct Summary(Vec<Row>);

struct Row {
    case: Case,
    nanos: Vec<(&'static str, f64)>,
}

impl Summary {
    pub fn add(&mut self, case: &Case, variant: &'static str, nanos: f64) {
        if let Some(row) = self.0.iter_mut().find(|row| row.case == *case) {
            return row.nanos.push((variant, nanos));
        }
        // Beside the other rows of its operation.
        let last = self.0.iter().rposition(|row| row.case.operation == case.operation);
        let row = Row { case: case.clone(), nanos: vec![(variant, nanos)] };
        self.0.insert(last.map_or(self.0.len(), |last| last + 1), row);
    }
}

impl Row {
    fn label(&self) -> String {
        format!("{}/{}", self.case.operation, self.case.data)
    }

    fn of(&self, variant: &str) -> Option<f64> {
        self.nanos.iter().find(|(name, _)| *name == variant).map(|(_, nanos)| *nanos)
    }
}

fn layouts(rows: &[&Row]) -> Markdown {
    let ratios = ["B-tree ÷ hash", "Over hash ÷ hash"];
    let mut table = Markdown::new(["ns an entry"].iter().chain(&NAMES).chain(&ratios));
    for row in rows {
        let [hash, btree, over_hash] = NAMES.map(|name| row.of(name));
        let times = [hash, btree, over_hash].map(|nanos| nanos.map(significant));
        let ratios = [btree, over_hash].map(|nanos| Some(ratio(nanos?, hash?)));
        let figures = times.into_iter().chain(ratios).map(Option::unwrap_or_default);
        table.row([row.label()].into_iter().chain(figures));
    }
    table
}

fn others(rows: &[&Row]) -> Markdown {
    let mut table = Markdown::new(["Operation", "Variant", "ns each", "÷ first variant"]);
    for row in rows {
        for (position, &(variant, nanos)) in row.nanos.iter().enumerate() {
            let (label, ratio) = match position {
                0 => (row.label(), String::new()),
                _ => (String::new(), ratio(nanos, row.nanos[0].1)),
            };
            table.row([label, variant.into(), significant(nanos), ratio]);
        }
    }
    table
}

fn ratio(nanos: f64, baseline: f64) -> String {
    match nanos / baseline {
        tiny if tiny < 0.01 => format!("{tiny:.0e}×"),
        ratio => format!("{ratio:.2}×"),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (compared, rest): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|row| NAMES.contains(&row.nanos[0].0));
        if !compared.is_empty() {
            writeln!(f, "A ratio above 1 favours the hash index.\n\n{}", layouts(&compared))?;
        }
        if !rest.is_empty() {
            writeln!(f, "{}", others(&rest))?;
        }
        Ok(())
    }
}
