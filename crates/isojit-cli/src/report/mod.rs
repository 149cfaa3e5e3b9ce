//! `isojit report`: event logs, dumps and bundles as one page, or as a Chrome trace.

mod budget;
mod bundles;
mod dumps;
mod events;
mod graph;
mod inputs;
mod model;
mod trace;

use crate::options::{ReportFormat, ReportOptions, not_an_input};
use crate::{Trouble, Verdict, console};
use bytesize::ByteSize;
use inputs::Inputs;
use model::Report;

pub const GRAPH_BUDGET: ByteSize = ByteSize::mib(32);

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/view.js"),
    include_str!("page/compare.js"),
    include_str!("page/drawing.js"),
    include_str!("page/listing.js"),
    include_str!("page/graphs.js"),
    include_str!("page/passes.js"),
    include_str!("page/detail.js"),
    include_str!("page/lanes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/table.js"),
    include_str!("page/main.js"),
);

/// A report of the run that has just ended. Bundles of other runs are left out.
pub struct OfRun {
    /// Why it made no dumps, if it made none.
    pub undumped: Option<&'static str>,
}

pub fn report(options: &ReportOptions) -> Result<Verdict, Trouble> {
    write(options, None).map(|()| Verdict::Well)
}

pub fn write(options: &ReportOptions, of_run: Option<OfRun>) -> Result<(), Trouble> {
    let inputs = Inputs::find(&options.inputs)?;
    let paths = Vec::from_iter(inputs.files.iter().map(|file| file.path.clone()));
    let output = not_an_input(&options.output, &paths)?;
    let mut report = Report { only_logged: of_run.is_some(), ..Report::default() };
    report.undumped = of_run.and_then(|run| run.undumped);
    // Logs and bundles come first, since they say which graphs matter.
    let dumps = events::read_logs(&inputs.files, &mut report)?;
    bundles::read_all(&inputs.bundles, &dumps, &mut report)?;
    let is_page = matches!(options.format, ReportFormat::Html);
    dumps::read_all(&dumps, is_page.then_some(options.graph_budget), &mut report)?;
    report.notes.iter().for_each(|note| console::complain(note));
    let text = if is_page {
        // In JSON, `<` occurs only inside strings, and escaped it cannot end the script element.
        let data = serde_json::to_string(&report)?.replace('<', "\\u003c");
        PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data)
    } else {
        trace::chrome_trace(&report).to_string()
    };
    Ok(std::fs::write(output, text).map_err(|error| inputs::named(output, error))?)
}
