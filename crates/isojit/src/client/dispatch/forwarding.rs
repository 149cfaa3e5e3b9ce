//! A worker's attempt: its messages go to the host as they are, and the host's replies come back.

use super::callbacks::as_hosts_time;
use super::calls::reply;
use super::code_file::receive_code_file;
use super::ending::{AttemptRecord, Ending};
use super::forwarded_hit::send_reads;
use super::keeping::{Draft, hash_reply};
use super::pending::deliver_pending;
use crate::client::model::{AcceptedTask, Code, Forward, Frame};
use crate::client::state::Shared;
use crate::{Failure, FailureKind, ResultData, Stage, lock};
use bytemuck::bytes_of;
use isojit_channel::ClientEnd;
use isojit_protocol::relay::{Turns, encode_death, restamp, stamp_of};
use isojit_protocol::{
    Cost, Failed, Query, Refused, Stamp, Success, TierFinished, Violation, down, service,
    short_text, split, up,
};
use std::sync::Arc;

pub struct Forwarder {
    to: Arc<dyn Forward>,
    turns: Turns,
    /// The host has asked for a lazy value, so queries are its supplier's.
    is_supplying: bool,
    /// Kept until the host has resumed the compiler.
    outcome: Option<Ending>,
}

impl Forwarder {
    pub fn begin(to: Arc<dyn Forward>, time: u64) -> Self {
        let message = bytes_of(&Stamp { context: 0, time }).to_vec();
        to.send(Frame { tag: up::STARTED, message: &message, ..Frame::default() });
        Self { to, turns: Turns::default(), is_supplying: false, outcome: None }
    }

    /// The attempt's ending, once all of it has passed.
    pub fn take_ending(&mut self) -> Option<Ending> {
        self.outcome.take_if(|_| self.turns.is_over())
    }

    /// Passes a message on, and the reply back if one is due. It says whether one was.
    pub fn pass_on(
        &mut self,
        shared: &Shared,
        task: &AcceptedTask,
        record: &AttemptRecord,
        end: &mut ClientEnd,
        (tag, message): (u8, &mut [u8]),
    ) -> Result<bool, Violation> {
        let (waits, isolate) = (self.turns.isolate_said(tag, message)?, &record.isolate);
        if stamp_of(tag, message).is_some_and(|stamp| stamp.context != task.context.to_bits()) {
            return Err(Violation::new("a message carries another task's handle"));
        }
        restamp(tag, message, |stamp| match stamp.time {
            0 => Stamp { time: isolate.control().called_at(), ..stamp },
            _ => stamp,
        });
        let file = self.note(shared, task, record, tag, message)?;
        let phase = waits.then(|| isolate.control().phase());
        let frame = Frame { tag, message, file: file.as_deref(), phase: phase.as_deref() };
        let replied = as_hosts_time(Some(&isolate.info), || {
            if matches!(tag, up::SUCCESS | up::FAILURE) {
                // The host may be gone once it has its outcome.
                shared.collect_output(isolate);
                self.send_output(shared);
                send_reads(task, &lock(&isolate.reads).in_jobs);
            }
            self.to.send(frame);
            waits.then(|| self.to.reply())
        });
        let Some(replied) = replied else { return Ok(false) };
        let (answer_tag, answer) = replied.unwrap_or_else(|| {
            record.change_draft(Draft::rule_out);
            let refusal = (down::REFUSAL, bytes_of(&Refused::default()).to_vec());
            if tag == up::QUERY { refusal } else { (down::RESUME, Vec::new()) }
        });
        if tag == up::QUERY && !self.is_supplying {
            let (query, question) = split::<Query>(message)?;
            record.change_draft(|draft| match hash_reply(answer_tag, &answer) {
                Some(hash) if query.service == service::RUNTIME => {
                    draft.add_hashed_query(query.kind, question, hash);
                }
                _ => draft.rule_out(),
            });
        }
        self.is_supplying = answer_tag == down::ASK || self.is_supplying && tag == up::QUERY;
        self.turns.client_said(answer_tag);
        reply(end, answer_tag, &[], &answer);
        Ok(true)
    }

    /// Has the client's output callback send what waits, and says how much was dropped.
    fn send_output(&self, shared: &Shared) {
        deliver_pending(shared);
        let dropped = std::mem::take(&mut shared.lock().pending.output_dropped);
        if dropped != 0 {
            self.to.send(Frame {
                tag: up::OUTPUT_DROPPED,
                message: bytes_of(&dropped),
                ..Frame::default()
            });
        }
    }

    /// Takes what the cache and the ticket need, and gives the file of a success.
    fn note(
        &mut self,
        shared: &Shared,
        task: &AcceptedTask,
        record: &AttemptRecord,
        tag: u8,
        message: &[u8],
    ) -> Result<Option<Code>, Violation> {
        match tag {
            up::WARNING => task.status().change_summary(|it| it.add_warning(&short_text(message))),
            up::PROFILE => record.change_draft(Draft::rule_out),
            up::TIER_FINISHED => {
                let TierFinished { stage, graph, .. } = split(message)?.0;
                let stage = u32::try_from(stage).ok().and_then(Stage::from_number);
                let stage = stage.ok_or_else(|| Violation::new("an unknown stage"))?;
                record.change_draft(|draft| draft.add_stage(stage, graph.nodes()));
            }
            up::SUCCESS => {
                let (Success { graph, result, in_file, .. }, code) = split(message)?;
                let file = (in_file != 0).then(|| receive_code_file(shared, &record.isolate));
                let file = file.transpose()?.transpose();
                let file = file.map_err(|failure| Violation::new(failure.reason))?;
                let data = (result.handle != 0).then_some(ResultData(result.figures));
                record.change_draft(|draft| {
                    let copy =
                        || crate::has_room_for(code.len()).then(|| Code::from_vec(code.into()));
                    match file.clone().or_else(copy) {
                        Some(code) => draft.succeed(&code, graph.nodes(), data),
                        None => draft.rule_out(),
                    }
                });
                self.outcome = Some(Ending::Code(Code::from_vec(Vec::new())));
                return Ok(file);
            }
            up::FAILURE => {
                let (Failed { kind, permanent, .. }, reason) = split(message)?;
                let kind = FailureKind::from_number(kind).unwrap_or(FailureKind::Protocol);
                let reason = short_text(reason);
                if kind == FailureKind::Bailout && permanent != 0 {
                    record.change_draft(|draft| draft.bail_out_for_good(&reason));
                }
                self.outcome = Some(Ending::Failed(Failure::new(kind, reason)));
            }
            _ => {}
        }
        Ok(None)
    }

    /// The isolate has died in the offer with this serial.
    pub fn on_death(&self, shared: &Shared, record: &AttemptRecord, serial: u64) -> Ending {
        let isolate = &record.isolate;
        record.change_draft(Draft::rule_out);
        self.send_output(shared);
        let sample = lock(&isolate.last_sample).filter(|it| it.serial == serial);
        if let Some(sample) = sample.filter(|_| self.outcome.is_none()) {
            let cost = Cost { cpu_ns: sample.cpu.as_nanos() as u64, peak_bytes: sample.peak };
            self.to.send(Frame { tag: up::COST, message: bytes_of(&cost), ..Frame::default() });
        }
        let (failure, output) = (isolate.cause_without_phase(), isolate.output_tail());
        let message =
            &encode_death(failure.kind as u32, &failure.reason, &output.unwrap_or_default());
        let phase = isolate.control().phase();
        self.to.send(Frame { tag: up::DIED, message, file: None, phase: Some(&phase) });
        Ending::Failed(isolate.cause_of_death())
    }
}
