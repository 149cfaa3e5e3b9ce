//! Isolates that are borrowed from a pool.

mod connection;
mod lease;
mod leases;
mod silence;

pub use connection::PoolAddress;
pub use leases::Leases;
