//! Reading Salver dumps.

use super::budget::{Budget, Rank};
use super::graph::Salver;
use super::inputs::Input;
use super::model::{Attempt, Graph, Report};
use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{HashMap, HashSet};

pub struct Dump<'a> {
    pub file: &'a Input,
    /// The client that its first line names.
    pub ecid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(rename = "@event")]
    event: String,
    #[serde(rename = "@ecid")]
    ecid: String,
    #[serde(rename = "@id")]
    id: Id,
    #[serde(rename = "@data", borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Id {
    path: Vec<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data<'a> {
    name: String,
    thread: String,
    #[serde(borrow)]
    graph: Salver<'a>,
}

/// Without a budget, graphs are only counted.
pub fn read_all(
    dumps: &[Dump<'_>],
    budget: Option<ByteSize>,
    report: &mut Report,
) -> Result<(), String> {
    let (mut budget, mut seen) = (budget.map(Budget::new), HashSet::new());
    for Dump { file, .. } in dumps {
        let (mut ecid, mut retry, mut scopes) = (String::new(), false, HashMap::<_, String>::new());
        let note = file.each_line(|text| {
            let line: Line<'_> = serde_json::from_slice(text)?;
            let data = || serde_json::from_str::<Data<'_>>(line.data.map_or("{}", RawValue::get));
            let path = line.id.path;
            match (line.event.as_str(), path.first()) {
                (":begin", _) => (ecid, retry) = (line.ecid, data()?.thread == "retry"),
                ("method", _) => _ = scopes.insert(path, data()?.name),
                ("graph", Some(&id)) if !report.only_logged || report.find(&ecid, id).is_some() => {
                    let name_at = |depth| scopes.get(&path[..depth]).map_or("?", String::as_str);
                    let names = Vec::from_iter((1..path.len()).map(name_at));
                    let (place, scope) = (report.place(&ecid, id, name_at(1)), names.join(" › "));
                    if !seen.insert((place, retry, path)) {
                        return Ok(true);
                    }
                    let (Data { name: title, graph, .. }, compilation) =
                        (data()?, &mut report.compilations[place]);
                    let rank = Rank {
                        has_failed: retry
                            || compilation.bundle.is_some()
                            || compilation.failure().is_some(),
                        time: compilation
                            .attempts
                            .iter()
                            .map(Attempt::time)
                            .fold(0, u64::saturating_add),
                        compilation: place,
                        graph: compilation.graphs.len(),
                    };
                    compilation.graphs.push(Graph {
                        scope,
                        title,
                        size: graph.size(),
                        retry,
                        body: None,
                    });
                    report.clients[compilation.client].dumped |= !retry;
                    budget.iter_mut().for_each(|budget| budget.offer(rank, || graph.body()));
                }
                _ => {}
            }
            Ok(true)
        })?;
        report.notes.extend(note);
    }
    budget.into_iter().for_each(|budget| budget.spend(report));
    Ok(())
}
