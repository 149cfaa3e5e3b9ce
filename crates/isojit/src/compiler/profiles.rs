//! What a job can learn from the runtime's profiles, and tell of its inlining.

use super::{CompileError, Job};
use bytemuck::bytes_of;
use isojit_dump::Expansion;
use isojit_profile::{ProfileId, ProfileView, Snapshot};
use isojit_protocol::{IrSize, service, up, wants};

impl Job<'_> {
    /// A view of any live profile in the client's [store](crate::ClientBuilder::profiles). It costs a
    /// copy, and waits only on a cluster, for one round trip. A freed profile is a temporary bailout.
    pub fn profile(&mut self, id: ProfileId) -> Result<ProfileView, CompileError> {
        self.check_cancelled()?;
        let bits = id.to_bits().to_le_bytes();
        let view = if self.wants(wants::NAMED_REASONS) {
            let answer = self.client.ask(service::PROFILE, service::WITH_REASONS, &bits)?;
            Snapshot::decode_with_reasons(&answer)
        } else if self.wants(wants::RECORDED_PROFILES) {
            Snapshot::decode(&self.client.ask(service::PROFILE, 0, &bits)?)
        } else {
            let (mut copy, records) = (bits.to_vec(), self.wants(wants::PROFILE_COPIES));
            let store = self.client.host.profiles.as_ref();
            let view = store.and_then(|store| {
                store.view(id, |snapshot| {
                    copy.extend(if records { snapshot.encode() } else { Vec::new() })
                })
            });
            if records {
                self.post(up::PROFILE, &copy);
            }
            view
        };
        view.ok_or_else(|| {
            CompileError::bailout(format!(
                "profile {:#x} is freed, or not in the client's store",
                id.to_bits()
            ))
        })
    }

    /// Notes the size of a method's IR, for later compilations in any isolate. The first `kind` of
    /// IR that a client hears of is the only one that it keeps: for another this is false.
    pub fn note_ir_size(
        &mut self,
        method: ProfileId,
        kind: u32,
        size: u64,
    ) -> Result<bool, CompileError> {
        self.check_cancelled()?;
        let record = IrSize { profile: method.to_bits().to_le(), size: size.to_le() };
        Ok(!self.client.ask(service::NOTE_IR_SIZE, kind, bytes_of(&record))?.is_empty())
    }

    /// The size that was last noted for a method under this `kind`.
    pub fn ir_size(&mut self, method: ProfileId, kind: u32) -> Result<Option<u64>, CompileError> {
        self.check_cancelled()?;
        let record = IrSize { profile: method.to_bits().to_le(), size: 0 };
        Ok(self
            .client
            .ask(service::IR_SIZE, kind, bytes_of(&record))?
            .try_into()
            .ok()
            .map(u64::from_le_bytes))
    }

    /// Reports a call that was expanded, and returns its number, for its own calls to name as their
    /// parent. `describe` runs only if someone wants the tree.
    #[inline]
    pub fn expand(&mut self, describe: impl FnOnce() -> Expansion) -> u32 {
        if self.wants(wants::EXPANSIONS) {
            let encode =
                |expansion| postcard::to_stdvec(&expansion).expect("plain data always encodes");
            // Something must take its number, or every later parent would be off by one.
            if !self.post(up::EXPANSION, &encode(describe())) {
                self.post(up::EXPANSION, &encode(Expansion::new("")));
            }
        }
        self.expansions = self.expansions.wrapping_add(1);
        self.expansions.wrapping_sub(1)
    }
}
