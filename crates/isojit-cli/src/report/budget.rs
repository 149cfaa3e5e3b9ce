//! Which graphs a page has room for. It never holds more than those, in whatever order they come.

use super::model::Report;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use std::collections::{BTreeMap, HashMap};

/// A greater one matters more. So a compilation's last graphs go before its first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub has_failed: bool,
    pub time: u64,
    pub compilation: usize,
    pub graph: usize,
}

pub struct Budget {
    limit: ByteSize,
    bytes: u64,
    kept: BTreeMap<Rank, blake3::Hash>,
    /// Each packed body, and how many graphs have it. A pass often changes nothing.
    bodies: HashMap<blake3::Hash, (String, usize)>,
    /// The greatest rank for which there was no room.
    cut: Option<Rank>,
}

impl Budget {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, bytes: 0, kept: BTreeMap::new(), bodies: HashMap::new(), cut: None }
    }

    pub fn offer(&mut self, rank: Rank, body: impl FnOnce() -> Vec<u8>) {
        const LEVEL: u8 = 4;
        if Some(rank) < self.cut {
            return;
        }
        let body = body();
        let hash = blake3::hash(&body);
        if let Some((_, users)) = self.bodies.get_mut(&hash) {
            *users += 1;
        } else {
            let packed =
                BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(&body, LEVEL));
            if packed.len() as u64 > self.limit.as_u64() {
                return;
            }
            self.bytes += packed.len() as u64;
            self.bodies.insert(hash, (packed, 1));
        }
        self.kept.insert(rank, hash);
        while self.bytes > self.limit.as_u64()
            && let Some((rank, hash)) = self.kept.pop_first()
        {
            self.cut = Some(rank);
            let (packed, users) = self.bodies.get_mut(&hash).expect("a kept graph has a body");
            *users -= 1;
            if *users == 0 {
                self.bytes -= packed.len() as u64;
                self.bodies.remove(&hash);
            }
        }
    }

    /// Gives the graphs that are kept their bodies.
    pub fn spend(mut self, report: &mut Report) {
        let mut places = HashMap::new();
        for (rank, hash) in &self.kept {
            let place = places.entry(hash).or_insert_with(|| {
                report.bodies.extend(self.bodies.remove(hash).map(|body| body.0));
                report.bodies.len() - 1
            });
            report.compilations[rank.compilation].graphs[rank.graph].body = Some(*place);
        }
        let all: usize = report.compilations.iter().map(|it| it.graphs.len()).sum();
        if all > self.kept.len() {
            report.notes.push(format!(
                "{} of {all} graphs are left out to keep them within {}, starting with the fastest \
                 successes (see `isojit report --graph-budget`)",
                all - self.kept.len(),
                self.limit
            ));
        }
    }
}
