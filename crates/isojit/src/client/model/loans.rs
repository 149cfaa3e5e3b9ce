//! The client's handle table. Each task has its own, which ends with it.

use crate::{ClientHandle, Error, ErrorKind};
use isojit_protocol::HandleKind;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

type Object = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct Loans(BTreeMap<u64, Object>);

impl Loans {
    pub fn lend(&mut self, object: Object) -> ClientHandle {
        let handle = ClientHandle::fresh(HandleKind::Object);
        self.0.insert(handle.to_bits(), object);
        handle
    }

    pub fn resolve<T: Any + Send + Sync>(&self, handle: ClientHandle) -> Result<Arc<T>, Error> {
        let bad =
            |why| Error::new(ErrorKind::BadHandle, format!("handle {:#x} {why}", handle.to_bits()));
        let object =
            self.0.get(&handle.to_bits()).ok_or_else(|| bad("names nothing lent to this task"))?;
        object.clone().downcast().map_err(|_| bad("names an object of another type"))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}
