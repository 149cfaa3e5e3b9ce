//! What a report knows. `page/data.js` has the same types.

use super::graph::{self, Graph};
use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::HashMap;

pub type Object = Map<String, Value>;

#[derive(Default, Serialize)]
pub struct Report {
    pub compilations: Vec<Compilation>,
    /// The clients' ids.
    pub clients: Vec<String>,
    /// What was left out, or read only in part.
    pub notes: Vec<String>,
    /// In Unix milliseconds.
    began: u64,
    #[serde(skip)]
    places: HashMap<(usize, u64), usize>,
    #[serde(skip)]
    pub graphs: graph::Budget,
}

#[derive(Default, Serialize)]
pub struct Compilation {
    pub id: u64,
    pub client: usize,
    pub name: String,
    pub tier: Option<u64>,
    /// Each is its name, its time and its own keys. `Report::finish` makes times nanoseconds from the first.
    pub events: Vec<(String, u64, Object)>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub graphs: Vec<Graph>,
    /// The folder, and its `retry.log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<(String, String)>,
}

#[derive(Serialize)]
pub struct Attempt {
    pub isolate: Option<u64>,
    pub pid: Option<u64>,
    pub start: u64,
    /// When the front end finished.
    pub middle: Option<u64>,
    pub end: u64,
    /// `success`, a kind of failure, or `unfinished`.
    pub outcome: String,
}

impl Report {
    pub fn find(&self, ecid: &str, id: u64) -> Option<usize> {
        self.places.get(&(self.clients.iter().position(|known| known == ecid)?, id)).copied()
    }

    pub fn place(&mut self, ecid: &str, id: u64, name: &str) -> usize {
        let client = self.clients.iter().position(|known| known == ecid).unwrap_or_else(|| {
            self.clients.push(ecid.into());
            self.clients.len() - 1
        });
        *self.places.entry((client, id)).or_insert_with(|| {
            self.compilations.push(Compilation {
                id,
                client,
                name: name.into(),
                ..Compilation::default()
            });
            self.compilations.len() - 1
        })
    }

    /// Events and keys that this version does not know are kept, and shown as they are.
    pub fn add_event(&mut self, mut line: Object) -> Result<(), &'static str> {
        let mut take = |key| line.remove(key).unwrap_or_default();
        let [event, id, name, tier, time, ecid, _] =
            ["event", "id", "name", "tier", "time_ns", "ecid", "attempt"].map(&mut take);
        let (Some(event), Some(id), Some(time)) = (event.as_str(), id.as_u64(), time.as_u64())
        else {
            let is_known = isojit::EventKind::ALL.iter().any(|kind| event == kind.name());
            return if is_known {
                Err("an event needs whole numbers for id and time_ns")
            } else {
                Ok(())
            };
        };
        let place =
            self.place(ecid.as_str().unwrap_or_default(), id, name.as_str().unwrap_or_default());
        self.compilations[place].tier = tier.as_u64();
        self.compilations[place].events.push((event.into(), time, line));
        Ok(())
    }

    pub fn finish(&mut self) {
        let began = self
            .compilations
            .iter()
            .flat_map(|compilation| &compilation.events)
            .map(|event| event.1)
            .min()
            .unwrap_or(0);
        self.began = began / 1_000_000;
        for Compilation { events, attempts, .. } in &mut self.compilations {
            for (event, time, keys) in events {
                *time -= began;
                let number = |key| keys.get(key).and_then(Value::as_u64);
                if matches!(event.as_str(), "started" | "retry") {
                    attempts.push(Attempt {
                        isolate: number("isolate"),
                        pid: number("pid"),
                        start: *time,
                        middle: None,
                        end: *time,
                        outcome: "unfinished".into(),
                    });
                }
                let Some(attempt) = attempts.last_mut() else { continue };
                attempt.end = attempt.end.max(*time);
                match event.as_str() {
                    "tier_finished"
                        if keys.get("stage").is_some_and(|stage| stage == "frontend") =>
                    {
                        attempt.middle = Some(*time)
                    }
                    "success" => attempt.outcome = "success".into(),
                    "failure" => {
                        attempt.outcome =
                            keys.get("kind").and_then(Value::as_str).unwrap_or("error").into()
                    }
                    _ => {}
                }
            }
        }
        self.notes.extend(self.graphs.notes());
    }
}
