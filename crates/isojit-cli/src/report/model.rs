//! What a report knows. `page/data.js` has the same types.

use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::HashMap;

pub type Object = Map<String, Value>;

#[derive(Default, Serialize)]
pub struct Report {
    pub compilations: Vec<Compilation>,
    pub clients: Vec<Client>,
    /// The names of phases.
    pub passes: Vec<String>,
    /// Graphs' nodes and edges, packed.
    pub bodies: Vec<String>,
    /// What was left out, or read only in part.
    pub notes: Vec<String>,
    /// Why the run made no dumps, if that is known.
    pub undumped: Option<&'static str>,
    /// In Unix milliseconds.
    pub began: u64,
    /// Compilations that no log has are left out.
    #[serde(skip)]
    pub only_logged: bool,
    /// By its id, a client's place, and by theirs, its compilations' places.
    #[serde(skip)]
    pub places: HashMap<String, (usize, HashMap<u64, usize>)>,
}

#[derive(Default, Serialize)]
pub struct Client {
    pub ecid: String,
    /// Its machine and process. A log of 0.1 has neither.
    pub host: Option<(String, u64)>,
    /// An input has dumps of it, other than a retry's.
    pub dumped: bool,
}

#[derive(Default, Serialize)]
pub struct Compilation {
    pub id: u64,
    pub client: usize,
    pub name: String,
    pub tier: Option<u64>,
    pub events: Vec<Event>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub graphs: Vec<Graph>,
    /// The folder, and its `retry.log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<(String, String)>,
}

/// Its name, its nanoseconds since the first of all events, its own keys, and its attempt's number.
#[derive(Serialize)]
pub struct Event(pub String, pub u64, pub Object, pub u64);

#[derive(Default, Serialize)]
pub struct Attempt {
    pub isolate: Option<u64>,
    pub pid: Option<u64>,
    /// `pool`, `cluster` or `cache`, unless its isolate is the client's own.
    pub via: Option<String>,
    pub start: u64,
    pub end: u64,
    /// How long each stage took, without dumps.
    pub front: u64,
    pub back: u64,
    /// How long dumps took.
    pub dump: u64,
    /// `success`, a kind of failure, or `unfinished`.
    pub outcome: String,
    /// Each phase's place in `Report::passes`, its nanoseconds, and how often it ran.
    pub passes: Vec<(usize, u64, u64)>,
}

#[derive(Serialize)]
pub struct Graph {
    pub scope: String,
    pub title: String,
    /// Its nodes.
    pub size: usize,
    /// It is from a retry.
    pub retry: bool,
    /// Its place in `Report::bodies`, unless it is left out.
    pub body: Option<usize>,
}

impl Report {
    pub fn find(&self, ecid: &str, id: u64) -> Option<usize> {
        self.places.get(ecid)?.1.get(&id).copied()
    }

    /// Finds a compilation, or adds it.
    pub fn place(&mut self, ecid: &str, id: u64, name: &str) -> usize {
        let (client, places) = self.places.entry(ecid.into()).or_insert_with(|| {
            self.clients.push(Client { ecid: ecid.into(), ..Client::default() });
            (self.clients.len() - 1, HashMap::new())
        });
        *places.entry(id).or_insert_with(|| {
            let compilation =
                Compilation { id, client: *client, name: name.into(), ..Compilation::default() };
            self.compilations.push(compilation);
            self.compilations.len() - 1
        })
    }
}

impl Compilation {
    /// The keys of its first failure.
    pub fn failure(&self) -> Option<&Object> {
        self.events.iter().find(|event| event.0 == "failure").map(|event| &event.2)
    }
}

impl Attempt {
    /// Its nanoseconds, without dumps.
    pub fn time(&self) -> u64 {
        (self.end - self.start).saturating_sub(self.dump)
    }
}
