//! `isojit report`: event logs, dumps and bundles as one page, or as a Chrome trace.

mod graph;
mod inputs;
mod model;
mod trace;

use crate::options::{ReportFormat, not_an_input};
use crate::{Trouble, console};
use model::Report;
use std::path::{Path, PathBuf};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/graph.js"),
    include_str!("page/detail.js"),
    include_str!("page/timeline.js"),
    include_str!("page/table.js"),
    include_str!("page/main.js"),
);

/// With `only_logged`, bundles of compilations that no log has are left out.
pub fn write(
    inputs: &[PathBuf],
    output: &Path,
    format: ReportFormat,
    only_logged: bool,
) -> Result<(), Trouble> {
    let mut report = Report::default();
    let read = inputs::read_all(inputs, &mut report, only_logged)?;
    report.finish();
    report.notes.iter().for_each(|note| console::complain(note));
    let text = match format {
        ReportFormat::Trace => trace::chrome_trace(&report).to_string(),
        // In JSON, `<` occurs only inside strings, and escaped it cannot end the script element.
        ReportFormat::Html => {
            let data = serde_json::to_string(&report)?.replace('<', "\\u003c");
            PAGE.replace("/*STYLE*/", STYLE)
                .replace("/*SCRIPT*/", SCRIPT)
                .replace("/*DATA*/", &data)
        }
    };
    Ok(std::fs::write(not_an_input(output, &read)?, text)
        .map_err(|error| format!("{}: {error}", output.display()))?)
}
