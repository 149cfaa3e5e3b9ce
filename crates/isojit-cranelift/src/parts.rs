//! A request, taken apart and put together again. It is for the `isojit` program, and no part of this
//! crate's interface.

use crate::compiler::header_of;
use crate::encode::{append, append_function};
use crate::request::{Header, Target, build_isa};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;

/// All of a request but its function.
pub struct Envelope {
    bytes: Vec<u8>,
    /// What it is compiled for.
    pub isa: OwnedTargetIsa,
}

impl Envelope {
    /// That of a plain request.
    pub fn new(isa: OwnedTargetIsa) -> Self {
        let (target, mut bytes) = (Target::new(&*isa), Vec::new());
        append(&mut bytes, &Header { target: &target.encoded, disassemble: false, plan: None });
        Self { bytes, isa }
    }

    /// The function is missing if it is not IR of this version.
    pub fn open(request: &[u8]) -> Option<(Self, Option<Function>)> {
        let (header, rest): (Header<'_>, _) = postcard::take_from_bytes(request).ok()?;
        let (bytes, isa) =
            (request[..request.len() - rest.len()].into(), build_isa(header.target).ok()?);
        Some((Self { bytes, isa }, postcard::from_bytes(rest).ok()))
    }

    /// The request for `function`.
    pub fn around(&self, function: &Function) -> Vec<u8> {
        let mut request = self.bytes.clone();
        append_function(&mut request, function);
        request
    }

    /// The lines that give a CLIF file the same target.
    pub fn settings(&self) -> String {
        header_of(&*self.isa)
    }
}
