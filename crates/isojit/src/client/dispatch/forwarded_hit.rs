//! What a worker says in a compiler's place: a hit in its cache, and what its isolate has read.

use crate::FailureKind;
use crate::client::model::{AcceptedTask, Code, Forward, Forwarding, Frame};
use bytemuck::bytes_of;
use isojit_cache::{Outcome, Record};
use isojit_channel::linux::os::now;
use isojit_channel::linux::reads::Access;
use isojit_protocol::{
    Failed, Figures, GraphRecord, ResultRecord, Stamp, Success, TierFinished, up, wants,
};

/// `result` is a handle and the figures. `graph_handle` takes an event's number.
pub fn send_hit(
    to: &dyn Forward,
    (record, code): (&Record, &Code),
    result: Option<(u64, Figures)>,
    graph_handle: impl Fn(usize) -> u64,
    before_outcome: impl FnOnce(),
) {
    let stamp = Stamp { context: 0, time: now() };
    let send = |tag, message: &[u8]| to.send(Frame { tag, message, ..Frame::default() });
    let graph = |event, nodes: Option<u64>| {
        let with_count = |node_count| GraphRecord { handle: graph_handle(event), node_count };
        nodes.map(with_count).unwrap_or_default()
    };
    send(up::STARTED, bytes_of(&stamp));
    send(up::CACHED, &[]);
    record.warnings.iter().for_each(|warning| send(up::WARNING, warning.as_bytes()));
    for (event, &(stage, nodes)) in record.stages.iter().enumerate() {
        let tier =
            TierFinished { stamp, graph: graph(event, nodes), stage: stage.into(), waits: 0 };
        send(up::TIER_FINISHED, bytes_of(&tier));
    }
    before_outcome();
    match record.outcome {
        Outcome::PermanentBailout(ref reason) => {
            let failed =
                Failed { stamp, trace: 0, kind: FailureKind::Bailout as u32, permanent: 1 };
            send(up::FAILURE, &[bytes_of(&failed), reason.as_bytes()].concat());
        }
        Outcome::Code { nodes, in_file, .. } => {
            let (handle, figures) = result.unwrap_or_default();
            let success = Success {
                stamp,
                graph: graph(record.stages.len(), nodes),
                result: ResultRecord { handle, figures },
                waits: 0,
                in_file: in_file.into(),
            };
            let message = &[bytes_of(&success), if in_file { &[] } else { code }].concat();
            let file = in_file.then_some(&**code);
            to.send(Frame { tag: up::SUCCESS, message, file, phase: None });
        }
    }
}

/// Tells a host with a cache what a task's outcome may depend on. Hosts take turns, so each hears of all.
pub fn send_reads(task: &AcceptedTask, accesses: &[Access]) {
    let Some(Forwarding { offer, to }) = task.forwarding.as_deref() else { return };
    if offer.wants & wants::READS != 0 {
        for access in accesses {
            to.send(Frame { tag: up::READ, message: &access.encode(), ..Frame::default() });
        }
    }
}
