//! The setups that hosts and isolates have. Equal bytes are kept once.

use isojit_process::{BackOff, IsolateSpec, StartWarnings};
use isojit_protocol::introduction::Introduction;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

pub struct Setup {
    /// The pool's, with this setup.
    pub spec: Arc<IsolateSpec>,
    /// How the latest start with it went.
    pub outcome: RefCell<Option<Result<Introduction, String>>>,
    pub back_off: Cell<BackOff>,
    pub warnings: RefCell<StartWarnings>,
    table: Weak<Table>,
}

impl Setup {
    pub fn has_started(&self) -> bool {
        matches!(*self.outcome.borrow(), Some(Ok(_)))
    }

    /// Why its latest start failed, if it did.
    pub fn failure(&self) -> Option<String> {
        self.outcome.borrow().as_ref()?.as_ref().err().cloned()
    }
}

impl PartialEq for Setup {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        if let Some(table) = self.table.upgrade() {
            table.borrow_mut().remove(&self.spec.setup);
        }
    }
}

type Table = RefCell<HashMap<Arc<[u8]>, Weak<Setup>>>;

#[derive(Default)]
pub struct Setups(Rc<Table>);

impl Setups {
    pub fn of(&self, bytes: &[u8], spec: &IsolateSpec) -> Rc<Setup> {
        let known = self.0.borrow().get(bytes).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let setup = Rc::new(Setup {
                spec: IsolateSpec { setup: bytes.into(), ..spec.clone() }.into(),
                outcome: RefCell::default(),
                back_off: Cell::default(),
                warnings: RefCell::default(),
                table: Rc::downgrade(&self.0),
            });
            self.0.borrow_mut().insert(setup.spec.setup.clone(), Rc::downgrade(&setup));
            setup
        })
    }
}
