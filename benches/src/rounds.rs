//! Shuffled rounds, their medians, and the report.

use crate::Outcome;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// A name, and how to get one round's value.
pub type Measurement<'a> = (&'a str, &'a dyn Fn() -> Outcome<f64>);

/// Each measurement's value in each round.
pub struct Rounds {
    values: BTreeMap<String, Vec<f64>>,
    random: fastrand::Rng,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

impl Default for Rounds {
    fn default() -> Self {
        Self { values: BTreeMap::new(), random: fastrand::Rng::with_seed(1) }
    }
}

impl Rounds {
    /// In a fixed or rotating order, each contender would always find the caches as the same other left them.
    pub fn shuffle<T>(&mut self, contenders: &mut [T]) {
        self.random.shuffle(contenders);
    }

    /// Takes `count` rounds of these.
    pub fn run(&mut self, count: usize, measurements: &mut [Measurement<'_>]) -> Outcome<()> {
        for _ in 0..count {
            self.shuffle(measurements);
            for (name, measure) in &*measurements {
                self.add(name, measure()?);
            }
        }
        Ok(())
    }

    pub fn add(&mut self, name: &str, value: f64) {
        self.values.entry(name.to_owned()).or_default().push(value);
    }

    pub fn last(&self, name: &str) -> f64 {
        *self.values[name].last().expect("a name comes with a value")
    }

    pub fn median(&self, name: &str) -> f64 {
        median(self.values[name].clone())
    }

    /// Both values of the round whose ratio is the median. A slow spell hits both alike, which is not
    /// so for the two medians.
    fn middle_round(&self, over: &str, under: &str) -> [f64; 2] {
        let pairs = self.values[over].iter().zip(&self.values[under]);
        let mut pairs: Vec<_> = pairs.map(|(&over, &under)| [over, under]).collect();
        pairs.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
        pairs[pairs.len() / 2]
    }

    /// A report that starts with every median.
    pub fn report(&self) -> Report {
        let mut report = Report::default();
        self.values.keys().for_each(|name| report.figure(name, self.median(name)));
        report.count("rounds", self.values.values().map(Vec::len).min().unwrap_or(0) as u64);
        report
    }
}

#[derive(Default)]
pub struct Report {
    figures: Map<String, Value>,
    /// The two values that each ratio is made of.
    sides: Map<String, Value>,
    /// The exit status is to be 1.
    pub failed: bool,
}

fn rounded(value: f64) -> Value {
    ((value * 1000.0).round() / 1000.0).into()
}

impl Report {
    pub fn figure(&mut self, name: &str, value: f64) {
        self.figures.insert(name.to_owned(), rounded(value));
    }

    /// Adds the median of the rounds' own ratios, and returns it.
    pub fn ratio(&mut self, name: &str, rounds: &Rounds, over: &str, under: &str) -> f64 {
        let sides @ [over, under] = rounds.middle_round(over, under);
        self.sides.insert(name.to_owned(), sides.map(rounded).into());
        self.figure(name, over / under);
        over / under
    }

    pub fn count(&mut self, name: &str, value: impl Into<Value>) {
        self.figures.insert(name.to_owned(), value.into());
    }

    pub fn print(&self, json: bool) {
        if json {
            let mut all = self.figures.clone();
            all.insert("sides".into(), self.sides.clone().into());
            return println!("{}", Value::Object(all));
        }
        let (ratios, rest): (Vec<_>, Vec<_>) =
            self.figures.iter().partition(|(name, _)| self.sides.contains_key(*name));
        for (name, value) in ratios.into_iter().chain(rest) {
            let sides = self.sides.get(name).map(|it| format!("  = {} / {}", it[0], it[1]));
            println!("{name:<52}{:>12}{}", value.to_string(), sides.unwrap_or_default());
        }
    }
}

#[test]
fn a_ratio_agrees_with_the_values_beside_it() {
    let mut rounds = Rounds::default();
    // The medians are 40 and 20, from different rounds.
    for (over, under) in [(30.0, 10.0), (40.0, 40.0), (80.0, 20.0)] {
        rounds.add("over", over);
        rounds.add("under", under);
    }
    let mut report = rounds.report();
    assert_eq!(report.ratio("ratio", &rounds, "over", "under"), 3.0);
    assert_eq!(report.sides["ratio"], serde_json::json!([30.0, 10.0]));
}
