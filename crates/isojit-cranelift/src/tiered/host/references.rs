//! Which functions and data name which, so that a failure can name its dependants.

use cranelift_module::{FuncId, FuncOrDataId};
use std::collections::{BTreeSet, HashMap, HashSet};

#[derive(Default)]
pub(super) struct References {
    uses: HashMap<FuncOrDataId, Vec<FuncOrDataId>>,
    users: HashMap<FuncOrDataId, HashSet<FuncOrDataId>>,
}

impl References {
    /// Replaces what `user` names.
    pub fn set(&mut self, user: FuncOrDataId, uses: impl IntoIterator<Item = FuncOrDataId>) {
        for used in self.uses.remove(&user).into_iter().flatten() {
            self.users.entry(used).or_default().remove(&user);
        }
        let is_new = |used: &_| self.users.entry(*used).or_default().insert(user);
        self.uses.insert(user, uses.into_iter().filter(is_new).collect());
    }

    /// The other functions that lead to any of `ids`, through code or data, in the order of their ids.
    pub fn dependants(&self, ids: &[FuncOrDataId]) -> Vec<FuncId> {
        let (mut seen, mut pending) = (HashSet::<_>::from_iter(ids.iter().copied()), ids.to_vec());
        let mut found = BTreeSet::new();
        while let Some(id) = pending.pop() {
            for &user in self.users.get(&id).into_iter().flatten().filter(|&&it| seen.insert(it)) {
                pending.push(user);
                if let FuncOrDataId::Func(function) = user {
                    found.insert(function);
                }
            }
        }
        found.into_iter().collect()
    }
}
