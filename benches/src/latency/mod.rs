//! What one crossing of the boundary costs, beside what it costs through the alternatives.

mod c_abi;
mod floor;
mod iceoryx;
mod ours;
mod socket;

use crate::rounds::{Report, Rounds, median};
use crate::{Outcome, machine};
use clap::{Args, ValueEnum};
use hdrhistogram::Histogram;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;
/// The payload of every peer: what fits in a cache line beside a mark.
const MESSAGE_BYTES: usize = 56;
/// The work between two spaced messages, and how many there are in a round.
const SPACING: Duration = Duration::from_micros(200);
const SPACED: u64 = 300;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    TwoLines,
    OneLine,
    Socket,
    PublishSubscribe,
    RequestResponse,
    Stream,
}

/// The answering process of a peer.
#[derive(Args)]
pub struct Peer {
    kind: Kind,
    /// Messages to take, warm-up included.
    count: u64,
    cpu: usize,
    /// Makes iceoryx2's service names unique.
    name: String,
}

impl Peer {
    pub fn serve(self) -> Outcome<()> {
        machine::pin(self.cpu);
        match self.kind {
            Kind::TwoLines => floor::answer(self.count, 2),
            Kind::OneLine => floor::answer(self.count, 1),
            Kind::Socket => socket::answer(self.count),
            Kind::PublishSubscribe => iceoryx::answer_published(&self.name, self.count, 1),
            Kind::Stream => iceoryx::answer_published(&self.name, self.count, self.count / 11),
            Kind::RequestResponse => iceoryx::answer_requests(&self.name, self.count),
        }
    }
}

/// Starts a peer's other process with `input`, and times `count` messages after a tenth as many to
/// warm up. `exchange` sends as many as it is told. Gives nanoseconds a message.
fn against(
    kind: Kind,
    name: &str,
    cpu: usize,
    count: u64,
    input: Stdio,
    mut exchange: impl FnMut(u64) -> Outcome<()>,
) -> Outcome<f64> {
    let kind = kind.to_possible_value().expect("no kind is hidden");
    let words =
        ["peer", kind.get_name(), &(count + count / 10).to_string(), &cpu.to_string(), name]
            .map(str::to_owned);
    let mut child = Command::new(std::env::current_exe()?)
        .args(words)
        .stdin(input)
        .stdout(Stdio::null())
        .spawn()?;
    let timed = exchange(count / 10).and_then(|()| {
        let start = Instant::now();
        exchange(count).map(|()| start.elapsed().as_nanos() as f64 / count as f64)
    });
    if timed.is_err() {
        child.kill()?;
    }
    child.wait()?;
    timed
}

fn median_of(times: Vec<u64>) -> f64 {
    median(times.into_iter().map(|time| time as f64).collect())
}

pub fn measure() -> Outcome<Report> {
    let [here, there] = machine::two_cpus()?;
    let c_program = c_abi::build()?;
    machine::pin(here);
    let mut rounds = Rounds::default();
    let histogram = || Histogram::<u64>::new(3);
    let (mut queries, mut lazies, mut asleep) = (histogram()?, histogram()?, histogram()?);
    let spaced = |spin| ours::spaced_events(there, SPACED, SPACING, spin).map(median_of);
    for round in 0..ROUNDS {
        let name = &format!("isojit-bench-{}-{round}", std::process::id());
        rounds.run(
            1,
            &mut [
                ("one_line_ns", &|| floor::round_trip(there, 1)),
                ("floor_ns", &|| floor::round_trip(there, 2)),
                ("round_trip_ns", &|| ours::event(there, true, 200_000)),
                ("c_round_trip_ns", &|| c_abi::event(&c_program, there, 200_000)),
                ("iceoryx2_publish_subscribe_ns", &|| iceoryx::publish_subscribe(name, there)),
                ("iceoryx2_request_response_ns", &|| iceoryx::request_response(name, there)),
                ("posted_ns", &|| ours::event(there, false, 1_000_000)),
                ("iceoryx2_stream_ns", &|| iceoryx::stream(name, there)),
                ("one_core_ns", &|| ours::event(here, true, 5000)),
                ("socket_one_core_ns", &|| socket::round_trip(here)),
                ("spaced_ns", &|| spaced(None)),
                ("spaced_spinning_ns", &|| spaced(Some(crate::LONG_SPIN))),
                ("socket_spaced_ns", &|| socket::spaced(there, SPACED, SPACING).map(median_of)),
                ("task_ns", &|| ours::empty_task(there, 2000)),
            ],
        )?;
        let [published, requested] = ["publish_subscribe", "request_response"]
            .map(|pattern| rounds.last(&format!("iceoryx2_{pattern}_ns")));
        rounds.add("iceoryx2_round_trip_ns", published.min(requested));
        ours::queries(there)?.into_iter().try_for_each(|time| queries.record(time))?;
        ours::lazy_strings(there)?.into_iter().try_for_each(|time| lazies.record(time))?;
        let times = ours::spaced_events(there, 100, Duration::from_micros(500), None)?;
        times.into_iter().try_for_each(|time| asleep.record(time))?;
    }
    let mut report = rounds.report();
    for (name, over, under) in [
        ("round_trip_over_one_line", "round_trip_ns", "one_line_ns"),
        ("round_trip_over_floor", "round_trip_ns", "floor_ns"),
        ("c_over_rust", "c_round_trip_ns", "round_trip_ns"),
        ("iceoryx2_over_round_trip", "iceoryx2_round_trip_ns", "round_trip_ns"),
        ("iceoryx2_over_posted", "iceoryx2_stream_ns", "posted_ns"),
        ("one_core_over_socket", "one_core_ns", "socket_one_core_ns"),
        ("spaced_over_socket", "spaced_ns", "socket_spaced_ns"),
        ("spaced_spinning_over_socket", "spaced_spinning_ns", "socket_spaced_ns"),
        ("task_over_round_trip", "task_ns", "round_trip_ns"),
    ] {
        report.ratio(name, &rounds, over, under);
    }
    for (name, times) in [("query", queries), ("lazy_string", lazies), ("asleep", asleep)] {
        report.count(&format!("{name}_p50_ns"), times.value_at_quantile(0.5));
        report.count(&format!("{name}_p99_ns"), times.value_at_quantile(0.99));
    }
    Ok(report)
}
