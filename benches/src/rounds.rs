//! Interleaved rounds, their medians, and the report.

use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// Each measurement's value in each round.
#[derive(Default)]
pub struct Rounds(BTreeMap<String, Vec<f64>>);

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

impl Rounds {
    pub fn add(&mut self, name: &str, value: f64) {
        self.0.entry(name.to_owned()).or_default().push(value);
    }

    pub fn median(&self, name: &str) -> f64 {
        median(self.0[name].clone())
    }

    /// The median of the rounds' own ratios, so that a slow spell hits both sides alike.
    pub fn ratio(&self, over: &str, under: &str) -> f64 {
        median(self.0[over].iter().zip(&self.0[under]).map(|(over, under)| over / under).collect())
    }

    /// A report that starts with every median.
    pub fn report(&self) -> Report {
        let mut report = Report::default();
        self.0.keys().for_each(|name| report.figure(name, self.median(name)));
        report.count("rounds", self.0.values().map(Vec::len).min().unwrap_or(0) as u64);
        report
    }
}

#[derive(Default)]
pub struct Report {
    figures: Map<String, Value>,
    /// The exit status is to be 1.
    pub failed: bool,
}

impl Report {
    pub fn figure(&mut self, name: &str, value: f64) {
        self.figures.insert(name.to_owned(), ((value * 1000.0).round() / 1000.0).into());
    }

    pub fn count(&mut self, name: &str, value: impl Into<Value>) {
        self.figures.insert(name.to_owned(), value.into());
    }

    pub fn print(&self, json: bool) {
        if json {
            return println!("{}", Value::Object(self.figures.clone()));
        }
        let (ratios, rest): (Vec<_>, Vec<_>) =
            self.figures.iter().partition(|(name, _)| name.contains("_over_"));
        for (name, value) in ratios.into_iter().chain(rest) {
            println!("{name:<52}{:>12}", value.to_string());
        }
    }
}
