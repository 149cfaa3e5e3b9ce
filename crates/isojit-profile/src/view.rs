//! The answers that a compiler gets.

use crate::Snapshot;
use crate::layout::{Parts, RecordKind, Shape, Site, header, record, split_entry};
use crate::store::DEFAULT_REASONS;
use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Which code's deoptimisations to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeKind {
    /// Code that was entered by a call.
    Normal,
    /// Code that was entered by on-stack replacement.
    OnStackReplacement,
    /// Either.
    Both,
}

/// The types or the methods that a site has seen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rows {
    /// Ids and probabilities, the likeliest first and ties in row order.
    pub entries: Vec<(u64, f64)>,
    /// The probability of one that found no row.
    pub not_recorded: f64,
}

/// A copy of a profile, so its answers agree with each other. An immature one gives no counts,
/// branches, switches, types or methods. Sites that are asked in order take constant time each.
#[derive(Clone)]
pub struct ProfileView {
    words: Vec<u64>,
    parts: Parts,
    mature: bool,
    reasons: Option<Arc<[String]>>,
    /// Where in the index the last lookup ended.
    cursor: Cell<usize>,
    unknown_exceptions: Cell<u64>,
}

fn total(counts: impl Iterator<Item = u64>) -> u128 {
    counts.map(u128::from).sum()
}

impl ProfileView {
    /// After this, lookups may index freely.
    pub(crate) fn new(
        Snapshot(mut words): Snapshot,
        reasons: Option<Arc<[String]>>,
    ) -> Option<Self> {
        let mature = words.pop()? != 0;
        let parts = Parts::decode(*words.get(header::COUNTS)?);
        // Records that overlap could make printing take quadratic time.
        words.get(parts.index.clone())?.iter().try_fold(parts.index.end, |free, &entry| {
            let offset = split_entry(entry).1;
            let end = offset + Shape::decode(*words.get(offset)?).words();
            (offset >= free && end <= words.len()).then_some(end)
        })?;
        // Their order means nothing, and sorted they can be searched.
        words[parts.extra.clone()].sort_unstable();
        Some(Self { words, parts, mature, reasons, cursor: 0.into(), unknown_exceptions: 0.into() })
    }

    /// The method's size.
    pub fn code_size(&self) -> u32 {
        (self.words[header::SIZES] >> 32) as u32
    }

    /// The method's calls.
    pub fn invocations(&self) -> u64 {
        self.words[header::INVOCATIONS]
    }

    /// The turns of its loops.
    pub fn back_edges(&self) -> u64 {
        self.words[header::BACK_EDGES]
    }

    /// Whether it had run enough when the view was made.
    pub fn is_mature(&self) -> bool {
        self.mature
    }

    /// Answers as if it had.
    pub fn force_mature(&mut self) {
        self.mature = true;
    }

    #[inline]
    fn find(&self, site: Site) -> Option<(Shape, &[u64])> {
        let index = &self.words[self.parts.index.clone()];
        let is_before = |at: usize| index.get(at).is_some_and(|&entry| split_entry(entry).0 < site);
        let mut at = self.cursor.get();
        at += usize::from(is_before(at));
        if is_before(at) || at > 0 && !is_before(at - 1) {
            at = index.partition_point(|&entry| split_entry(entry).0 < site);
        }
        self.cursor.set(at);
        let (_, offset) = Some(split_entry(*index.get(at)?)).filter(|(found, _)| *found == site)?;
        let shape = Shape::decode(self.words[offset + record::SHAPE]);
        Some((shape, &self.words[offset..offset + shape.words()]))
    }

    #[inline]
    fn counters(&self, site: Site) -> Option<(Shape, &[u64])> {
        self.find(site)
            .filter(|_| self.mature)
            .map(|(shape, words)| (shape, &words[record::WORDS..]))
    }

    /// How often a counter, jump, branch, switch or call ran.
    pub fn execution_count(&self, site: impl Into<Site>) -> Option<u64> {
        let (shape, counters) = self.counters(site.into())?;
        match shape.kind {
            RecordKind::Bit | RecordKind::TypeCheck => None,
            RecordKind::Call => Some(counters[0]),
            _ => Some(counters.iter().fold(0, |sum, &count| sum.saturating_add(count))),
        }
    }

    /// How likely a branch or a jump is to be taken.
    #[inline]
    pub fn branch_probability(&self, site: impl Into<Site>) -> Option<f64> {
        let (shape, counters) = self.counters(site.into())?;
        match (shape.kind, counters) {
            (RecordKind::Jump, &[taken]) => Some(taken.min(1) as f64),
            (RecordKind::Branch, &[taken, not]) if taken | not != 0 => {
                Some(taken as f64 / (taken as f64 + not as f64))
            }
            _ => None,
        }
    }

    /// How likely each case of a switch is, with the default last.
    pub fn switch_probabilities(&self, site: impl Into<Site>) -> Option<Vec<f64>> {
        let (_, counters) = self
            .counters(site.into())
            .filter(|(shape, _)| matches!(shape.kind, RecordKind::Switch(_)))?;
        let all = total(counters.iter().copied());
        (all != 0).then(|| counters.iter().map(|&count| count as f64 / all as f64).collect())
    }

    /// The types at a check, or a call's receivers.
    pub fn types(&self, site: impl Into<Site>) -> Option<Rows> {
        self.rows(site.into(), Shape::types)
    }

    /// A call's targets.
    pub fn methods(&self, site: impl Into<Site>) -> Option<Rows> {
        self.rows(site.into(), Shape::methods)
    }

    fn rows(&self, site: Site, table: fn(Shape) -> Option<Range<usize>>) -> Option<Rows> {
        let (shape, counters) = self.counters(site)?;
        let (&overflow, rows) = counters[table(shape)?].split_first()?;
        // Racing threads can give one id two rows.
        let (mut merged, mut places) = (Vec::<(u64, u128)>::new(), HashMap::new());
        for row in rows.chunks(2).filter(|row| row[0] != 0 && row[1] != 0) {
            let place = *places.entry(row[0]).or_insert(merged.len());
            match merged.get_mut(place) {
                Some((_, count)) => *count += u128::from(row[1]),
                None => merged.push((row[0], row[1].into())),
            }
        }
        merged.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let all =
            (merged.iter().map(|(_, count)| count).sum::<u128>() + u128::from(overflow)) as f64;
        let entries = merged.into_iter().map(|(id, count)| (id, count as f64 / all)).collect();
        (all > 0.0).then_some(Rows { entries, not_recorded: overflow as f64 / all })
    }

    /// Whether a null was seen. `None` is unknown.
    pub fn null_seen(&self, site: impl Into<Site>) -> Option<bool> {
        let (shape, words) = self.find(site.into())?;
        let is_control =
            matches!(shape.kind, RecordKind::Jump | RecordKind::Branch | RecordKind::Switch(_));
        (!is_control).then_some(words[record::NULL_SEEN] != 0)
    }

    /// Whether an exception was seen. It is unknown, `None`, where there is no record and the extra area is full.
    pub fn exception_seen(&self, site: impl Into<Site>) -> Option<bool> {
        let site = site.into();
        if let Some((_, words)) = self.find(site) {
            return Some(words[record::EXCEPTION_SEEN] != 0);
        }
        let extra = &self.words[self.parts.extra.clone()];
        let seen = extra.binary_search(&(u64::from(site.position()) + 1)).is_ok();
        let known = seen || extra.first() == Some(&0);
        self.unknown_exceptions.update(|count| count + u64::from(!known));
        known.then_some(seen)
    }

    /// How often [`exception_seen`](Self::exception_seen) has had to answer unknown.
    pub fn unknown_exceptions(&self) -> u64 {
        self.unknown_exceptions.get()
    }

    /// The deoptimisations for a reason.
    pub fn deoptimisations(&self, reason: u32, code: CodeKind) -> u64 {
        let counts = self.words[self.parts.deoptimisations.clone()]
            .get(reason as usize)
            .copied()
            .unwrap_or(0);
        let (normal, replaced) = (counts & u64::from(u32::MAX), counts >> 32);
        match code {
            CodeKind::Normal => normal,
            CodeKind::OnStackReplacement => replaced,
            CodeKind::Both => normal + replaced,
        }
    }

    fn print_site(&self, f: &mut fmt::Formatter<'_>, site: Site) -> fmt::Result {
        let flag = |seen| if seen { "TRUE" } else { "FALSE" }.to_owned();
        let rows = |rows: Rows| {
            let entries = rows
                .entries
                .iter()
                .map(|(id, probability)| format!("{id:#x} ({probability:.6}), "));
            entries.chain([format!("<not recorded> ({:.6})", rows.not_recorded)]).collect()
        };
        let cases = |cases: Vec<f64>| {
            cases.iter().map(|case| format!("{case:.6}")).collect::<Vec<_>>().join(", ")
        };
        let slot = if site.0 as u8 == 0 { String::new() } else { format!(".{}", site.0 as u8) };
        let answers = [
            ("executionCount", self.execution_count(site).map(|count| count.to_string())),
            ("branchProbability", self.branch_probability(site).map(|taken| format!("{taken:.6}"))),
            ("switchProbabilities", self.switch_probabilities(site).map(cases)),
            ("types", self.types(site).map(rows)),
            ("methods", self.methods(site).map(rows)),
            ("nullSeen", self.null_seen(site).map(flag)),
            ("exceptionSeen", self.exception_seen(site).map(flag)),
        ];
        answers.into_iter().try_for_each(|(name, answer)| {
            answer
                .map_or(Ok(()), |answer| writeln!(f, "{name}@{}{slot}: {answer}", site.position()))
        })
    }
}

impl fmt::Display for ProfileView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thrown = self.words[self.parts.extra.clone()]
            .iter()
            .filter(|&&mark| mark != 0)
            .map(|mark| Site::from((mark - 1) as u32));
        let mut sites: Vec<_> = self.words[self.parts.index.clone()]
            .iter()
            .map(|&entry| split_entry(entry).0)
            .chain(thrown)
            .collect();
        sites.sort();
        sites.dedup();
        sites.into_iter().try_for_each(|site| self.print_site(f, site))?;
        let counts = (0..self.parts.deoptimisations.len())
            .map(|reason| (reason, self.deoptimisations(reason as u32, CodeKind::Both)));
        for (line, (reason, count)) in counts.filter(|(_, count)| *count != 0).enumerate() {
            let name =
                self.reasons.as_ref().map_or(DEFAULT_REASONS.get(reason).copied(), |names| {
                    names.get(reason).map(String::as_str)
                });
            let heading = if line == 0 { "deoptimization history\n" } else { "" };
            writeln!(
                f,
                "{heading}{}: {count}",
                name.map_or_else(|| reason.to_string(), str::to_owned)
            )?;
        }
        Ok(())
    }
}
