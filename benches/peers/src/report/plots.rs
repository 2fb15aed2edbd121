//! The ingest row's plots: rate, and bytes written per key, against the index's size.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use harness::plot::{self, Content, Panel};

use super::{Results, Samples, name};
use crate::data::Shape;
use crate::measure::Measure;

impl Results {
    pub fn plot_ingest(&self, folder: &Path) -> Result<()> {
        let written = |samples: &Samples| {
            let costs = samples.costs.expect("ingest is always watched");
            costs.written_bytes as f64 / costs.entries as f64
        };
        let mut panels = Vec::new();
        for (shape, title) in
            [(Shape::SmallStreamed, "8 + 8 B"), (Shape::LargeStreamed, "24 + 150 B")]
        {
            let panel = |y_label, content| Panel {
                title: format!("Ingest of {title}"),
                x_label: "Entries in the index",
                y_label,
                content,
            };
            panels.extend(
                self.curves(shape, Samples::median).map(|lines| panel("Keys a second", lines)),
            );
            panels.extend(
                self.curves(shape, written).map(|lines| panel("Bytes written per key", lines)),
            );
        }
        ensure!(!panels.is_empty(), "there is nothing to plot without the row `ingest`");
        std::fs::create_dir_all(folder)
            .map_err(anyhow::Error::from)
            .and_then(|()| plot::draw(&folder.join("ingest.svg"), 2, &panels))
            .with_context(|| format!("cannot write in {}", folder.display()))
    }

    fn curves(&self, shape: Shape, figure: impl Fn(&Samples) -> f64) -> Option<Content> {
        let (mut ticks, mut series) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (case, figures) in &self.figures {
            if case.measure == Measure::Ingest && case.workload.shape == shape {
                ticks.push(harness::count(case.workload.entries as f64));
                for (&store, samples) in figures {
                    series.entry(store).or_default().push(figure(samples));
                }
            }
        }
        let series = series.into_iter().map(|(store, figures)| (name(store), figures)).collect();
        (!ticks.is_empty()).then_some(Content::Lines { ticks, series })
    }
}
