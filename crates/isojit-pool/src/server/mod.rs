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
mod stalls;
mod state;

pub use orders::{Order, Orders, orders};
pub use run::Server;
pub use state::Log;
