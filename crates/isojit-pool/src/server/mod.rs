//! What runs on a pool's thread. `docs/pool.md` tells what it promises.

mod hosts;
mod isolate;
mod lease;
mod limits;
mod lives;
mod orders;
mod placing;
mod queue;
mod run;
mod setups;
mod state;

pub use isolate::Launcher;
pub use orders::Orders;
pub use run::Server;
