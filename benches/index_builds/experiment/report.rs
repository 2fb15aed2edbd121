//! The absolute and the relative table, and the plot.

use anyhow::Result;
use harness::plot::{self, Content, Panel};
use harness::stats::median;
use harness::{Markdown, Session, count, significant};

use super::methods::Method;
use super::rows::Column;
use super::{MEMORY_MIB, Plan, cell};

pub fn write(session: &Session, plan: Plan, rival: Option<&str>) -> Result<String> {
    let names: Vec<_> = Method::ALL.map(Method::name).into_iter().chain(rival).collect();
    let seconds = |cell: &str, name: &str| median(session.figures(cell, name));
    let table = |heading: &str, describe: &dyn Fn(&str, &str) -> String| {
        let mut table = Markdown::new([heading].iter().chain(&names));
        for cell in Column::ALL.iter().flat_map(|&column| MEMORY_MIB.map(|mib| cell(column, mib))) {
            let figures = names.iter().map(|name| describe(&cell, name));
            table.row([cell.clone()].into_iter().chain(figures));
        }
        table
    };
    let absolute = table("Seconds (builds)", &|cell, name| {
        format!("{} ({})", significant(seconds(cell, name)), session.figures(cell, name).len())
    });
    let relative = table("Time over the loader's", &|cell, name| {
        format!("{:.1}×", seconds(cell, name) / seconds(cell, Method::Bulk.name()))
    });

    let panel = |column: Column| {
        let rate = |name: &str, mib| plan.rows as f64 / seconds(&cell(column, mib), name);
        let line = |&name: &&str| (name.to_owned(), MEMORY_MIB.map(|mib| rate(name, mib)).into());
        let ticks = MEMORY_MIB.map(|mib| mib.to_string()).into();
        Panel {
            title: format!("Index builds, {} keys", column.sql_type()),
            x_label: "Memory, MiB",
            y_label: "Rows a second",
            content: Content::Lines { ticks, series: names.iter().map(line).collect() },
        }
    };
    plot::draw(&session.plot_path("index-builds"), 3, &Column::ALL.map(panel))?;
    let rows = count(plan.rows as f64);
    Ok(format!("Index builds on {rows} rows: medians.\n\n{absolute}\n{relative}"))
}
