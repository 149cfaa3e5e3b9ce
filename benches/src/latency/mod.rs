//! What one crossing of the boundary costs, beside what it costs through the alternatives.

mod c_abi;
mod floor;
mod iceoryx;
mod ours;
mod socket;

use crate::rounds::{Report, Rounds};
use crate::{Outcome, machine};
use clap::{Args, ValueEnum};
use hdrhistogram::Histogram;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 21;
/// The payload of every peer: what fits in a cache line beside a mark.
const MESSAGE_BYTES: usize = 56;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Floor,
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
            Kind::Floor => floor::answer(self.count),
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

pub fn measure() -> Outcome<Report> {
    let [here, there] = machine::two_cpus()?;
    let c_program = c_abi::build()?;
    machine::pin(here);
    let mut rounds = Rounds::default();
    let histogram = || Histogram::<u64>::new(3);
    let (mut queries, mut lazies, mut asleep) = (histogram()?, histogram()?, histogram()?);
    for round in 0..ROUNDS {
        let name = format!("isojit-bench-{}-{round}", std::process::id());
        rounds.add("floor_ns", floor::round_trip(there)?);
        rounds.add("round_trip_ns", ours::event(there, true, 200_000)?);
        rounds.add("c_round_trip_ns", c_abi::event(&c_program, there, 200_000)?);
        let published = iceoryx::publish_subscribe(&name, there)?;
        let requested = iceoryx::request_response(&name, there)?;
        rounds.add("iceoryx2_publish_subscribe_ns", published);
        rounds.add("iceoryx2_request_response_ns", requested);
        rounds.add("iceoryx2_round_trip_ns", published.min(requested));
        rounds.add("posted_ns", ours::event(there, false, 1_000_000)?);
        rounds.add("iceoryx2_stream_ns", iceoryx::stream(&name, there)?);
        rounds.add("one_core_ns", ours::event(here, true, 5000)?);
        rounds.add("socket_one_core_ns", socket::round_trip(here)?);
        ours::queries(there)?.into_iter().try_for_each(|time| queries.record(time))?;
        ours::lazy_strings(there)?.into_iter().try_for_each(|time| lazies.record(time))?;
        ours::events_when_asleep(there)?.into_iter().try_for_each(|time| asleep.record(time))?;
    }
    let mut report = rounds.report();
    report.figure("round_trip_over_floor", rounds.ratio("round_trip_ns", "floor_ns"));
    report.figure("c_over_rust", rounds.ratio("c_round_trip_ns", "round_trip_ns"));
    report.figure(
        "iceoryx2_over_round_trip",
        rounds.ratio("iceoryx2_round_trip_ns", "round_trip_ns"),
    );
    report.figure("iceoryx2_over_posted", rounds.ratio("iceoryx2_stream_ns", "posted_ns"));
    report.figure("one_core_over_socket", rounds.ratio("one_core_ns", "socket_one_core_ns"));
    for (name, times) in [("query", queries), ("lazy_string", lazies), ("asleep", asleep)] {
        report.count(&format!("{name}_p50_ns"), times.value_at_quantile(0.5));
        report.count(&format!("{name}_p99_ns"), times.value_at_quantile(0.99));
    }
    Ok(report)
}
