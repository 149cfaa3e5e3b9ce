//! Resolving the names in a file's functions to the numbers that a module uses.

use super::helpers;
use crate::source::SourceFile;
use isojit_cranelift::codegen::ir::{ExternalName, Function, GlobalValueData, UserExternalName};
use std::collections::HashMap;

/// A file's functions, referring to symbol `n` as `u0:n`. The file's own come first, in order, and
/// then those that it only names.
pub struct Linked {
    pub functions: Vec<Function>,
    pub imports: Vec<Import>,
    names: Vec<String>,
    /// For each symbol, the functions that name it.
    users: Vec<Vec<usize>>,
}

pub struct Import {
    pub name: String,
    pub is_in_host: bool,
}

impl Linked {
    pub fn new(file: &SourceFile) -> Result<Self, String> {
        let mut symbols = HashMap::new();
        for (index, function) in file.functions.iter().enumerate() {
            if let Some(first) = symbols.insert(function.name.clone(), index) {
                let line = file.functions[first].line;
                return Err(format!(
                    "{}:{}: {} is already defined on line {line}",
                    file.name, function.line, function.name
                ));
            }
        }
        let names = file.functions.iter().map(|function| function.name.clone()).collect();
        let mut linked = Self {
            functions: Vec::new(),
            imports: Vec::new(),
            names,
            users: vec![Vec::new(); symbols.len()],
        };
        for (user, function) in file.functions.iter().enumerate() {
            let mut ir = function.ir.clone();
            ir.params = Function::new().params;
            if !function.ir.params.base_srcloc().is_default() {
                ir.params.ensure_base_srcloc(function.ir.params.base_srcloc());
            }
            let Function { params, stencil, .. } = &mut ir;
            let callees = stencil
                .dfg
                .ext_funcs
                .values_mut()
                .map(|callee| (&mut callee.name, &mut callee.colocated, callee.patchable));
            let globals = stencil.global_values.values_mut().filter_map(|global| match global {
                GlobalValueData::Symbol { name, colocated, .. } => Some((name, colocated, false)),
                _ => None,
            });
            for (name, colocated, patchable) in callees.chain(globals) {
                let written = match &*name {
                    ExternalName::User(reference) => function
                        .ir
                        .params
                        .user_named_funcs()
                        .get(*reference)
                        .map(ToString::to_string)
                        .unwrap_or_default(),
                    ExternalName::TestCase(name) => name.to_string(),
                    _ => {
                        *colocated &= patchable;
                        continue;
                    }
                };
                // The reader fills gaps in the numbering with nameless entries.
                if written == "%" {
                    continue;
                }
                let symbol =
                    *symbols.entry(written).or_insert_with_key(|written| linked.import(written));
                linked.users[symbol].push(user);
                // The host is out of a near reference's reach. A patchable call must be a near one, and
                // the linker extends it.
                *colocated &= patchable || symbol < file.functions.len();
                *name = ExternalName::user(
                    params.ensure_user_func_name(UserExternalName::new(0, symbol as u32)),
                );
            }
            linked.functions.push(ir);
        }
        Ok(linked)
    }

    fn import(&mut self, name: &str) -> usize {
        let is_in_host = name.strip_prefix('%').and_then(helpers::address_of).is_some();
        self.imports.push(Import { name: name.to_owned(), is_in_host });
        self.users.push(Vec::new());
        self.users.len() - 1
    }

    /// For each function, why it cannot run: it reaches one that `failed`, or an unknown name.
    pub fn blockers<S: std::fmt::Display>(
        &self,
        failed: impl Fn(usize) -> Option<S>,
    ) -> Vec<Option<String>> {
        let own = self
            .names
            .iter()
            .enumerate()
            .map(|(index, name)| failed(index).map(|step| format!("{name} {step}")));
        let imported = self
            .imports
            .iter()
            .map(|import| (!import.is_in_host).then(|| format!("{} is not defined", import.name)));
        let mut blockers: Vec<_> = own.chain(imported).collect();
        let mut pending: Vec<_> =
            (0..blockers.len()).filter(|&symbol| blockers[symbol].is_some()).collect();
        while let Some(symbol) = pending.pop() {
            for &user in &self.users[symbol] {
                if blockers[user].is_none() {
                    blockers[user] = blockers[symbol].clone();
                    pending.push(user);
                }
            }
        }
        blockers
    }
}
