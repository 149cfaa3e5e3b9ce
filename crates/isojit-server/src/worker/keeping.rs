//! Reading an attempt's messages as they pass, for its entry in the cache.

use super::cache::Keyed;
use isojit::{FailureKind, Stage, has_room_for};
use isojit_cache::{Draft, Inputs, Place, hash_reply};
use isojit_process::CodeBytes;
use isojit_protocol::{
    Failed, Query, Success, TierFinished, Violation, service, short_text, split, up,
};

/// As many as a host's summary keeps.
const MOST_WARNINGS: usize = 256;
const WARNING_BYTES: usize = 4096;

pub struct Keeping {
    place: Place,
    draft: Draft,
    warnings: Vec<String>,
}

impl Keeping {
    pub fn new(place: Place) -> Self {
        Self { place, draft: Draft::default(), warnings: Vec::new() }
    }

    /// Takes a message of the isolate's. `file` goes with a success.
    pub fn isolate_said(
        &mut self,
        tag: u8,
        message: &[u8],
        file: Option<&CodeBytes>,
    ) -> Result<(), Violation> {
        match tag {
            up::WARNING if self.warnings.len() < MOST_WARNINGS => {
                let text = short_text(message);
                self.warnings.push(text[..text.floor_char_boundary(WARNING_BYTES)].into());
            }
            up::PROFILE => self.draft.rule_out(),
            up::TIER_FINISHED => {
                let (TierFinished { stage, graph, .. }, _) = split(message)?;
                if u32::try_from(stage).ok().and_then(Stage::from_number).is_none() {
                    return Err(Violation::new("an unknown stage"));
                }
                self.draft.add_stage(stage as u32, graph.nodes());
            }
            up::SUCCESS => {
                let (Success { graph, result, .. }, code) = split(message)?;
                let copy = || has_room_for(code.len()).then(|| code.to_vec().into());
                if let Some(code) = file.cloned().or_else(copy) {
                    self.draft.succeed(
                        code,
                        graph.nodes(),
                        (result.handle != 0).then_some(result.figures),
                    );
                }
            }
            up::FAILURE => {
                let (Failed { kind, permanent, .. }, reason) = split(message)?;
                if kind == FailureKind::Bailout as u32 && permanent != 0 {
                    self.draft.bail_out_for_good(&short_text(reason));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the host's reply to a message.
    pub fn host_replied(
        &mut self,
        (tag, message): (u8, &[u8]),
        (reply_tag, reply): (u8, &[u8]),
    ) -> Result<(), Violation> {
        if tag == up::QUERY {
            let (query, question) = split::<Query>(message)?;
            match hash_reply(reply_tag, reply) {
                Some(hash) if query.service == service::RUNTIME => {
                    self.draft.add_query(query.kind, question, hash)
                }
                _ => self.draft.rule_out(),
            }
        }
        Ok(())
    }

    pub fn keep(self, Keyed { cache, keys }: &Keyed, inputs: &Inputs) {
        self.draft.keep(self.warnings, inputs, keys, &cache.folder, self.place);
    }
}
