//! Where things are, in words. Generated code and recordings depend on it, so it never changes.

use crate::StoreError;

/// The store's header: three thresholds of maturity and a fourth for loops, then the reasons' names.
pub(crate) mod store {
    pub const MATURITY: usize = 0;
    pub const NAMES_LENGTH: usize = 4;
    pub const NAMES: usize = 5;
    pub const WORDS: usize = 512;
}

/// A profile's header. The deoptimisation counts, the extra area, the index and the records follow.
pub(crate) mod header {
    pub const INVOCATIONS: usize = 0;
    pub const BACK_EDGES: usize = 1;
    /// The scrambled id, or 0 once it is freed.
    pub const SEAL: usize = 2;
    /// The length in words, and above that the code size.
    pub const SIZES: usize = 3;
    /// The number of records, and above that of reasons (16 bits) and of extra entries (16 bits).
    pub const COUNTS: usize = 4;
    pub const WORDS: usize = 5;
}

/// A record's header. Its counters follow.
pub(crate) mod record {
    /// The kind (8 bits), the cases or type rows (24 bits) and the method rows.
    pub const SHAPE: usize = 0;
    pub const NULL_SEEN: usize = 1;
    pub const EXCEPTION_SEEN: usize = 2;
    pub const WORDS: usize = 3;
}

/// An index entry is a site's key above its record's offset.
pub(crate) const OFFSET_BITS: u32 = 24;

/// A position in a method (a bci) and a slot, so that one instruction can profile two operands. A
/// `u32` converts to slot 0 at that position, and a pair to any slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub(crate) u64);

impl From<u32> for Site {
    #[inline]
    fn from(position: u32) -> Self {
        (position, 0).into()
    }
}

impl From<(u32, u8)> for Site {
    #[inline]
    fn from((position, slot): (u32, u8)) -> Self {
        Self(u64::from(position) << 8 | u64::from(slot))
    }
}

impl Site {
    pub(crate) fn position(self) -> u32 {
        (self.0 >> 8) as u32
    }
}

/// What a record counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// Only whether a null or an exception was seen.
    Bit,
    /// Executions.
    Counter,
    /// An unconditional jump.
    Jump,
    /// A branch, taken or not.
    Branch,
    /// A switch with this many cases, besides its default.
    Switch(u32),
    /// The types that reach a check.
    TypeCheck,
    /// Calls, with their receivers' types and their targets.
    Call,
}

/// A record's kind and widths.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub kind: RecordKind,
    pub type_rows: usize,
    pub method_rows: usize,
}

impl Shape {
    fn encode(self) -> u64 {
        let (kind, width) = match self.kind {
            RecordKind::Bit => (1, 0),
            RecordKind::Counter => (2, 0),
            RecordKind::Jump => (3, 0),
            RecordKind::Branch => (4, 0),
            RecordKind::Switch(cases) => (5, cases.into()),
            RecordKind::TypeCheck => (6, self.type_rows as u64),
            RecordKind::Call => (7, self.type_rows as u64 | (self.method_rows as u64) << 24),
        };
        kind | width << 8
    }

    #[inline]
    pub fn decode(word: u64) -> Self {
        let width = (word >> 8) as u32 & 0xff_ffff;
        let kind = match word as u8 {
            2 => RecordKind::Counter,
            3 => RecordKind::Jump,
            4 => RecordKind::Branch,
            5 => RecordKind::Switch(width),
            6 => RecordKind::TypeCheck,
            7 => RecordKind::Call,
            _ => RecordKind::Bit,
        };
        Self { kind, type_rows: width as usize, method_rows: (word >> 32) as usize }
    }

    /// Among the counters: the overflow count of the types, and then their rows of id and count.
    pub fn types(self) -> Option<std::ops::Range<usize>> {
        let start = usize::from(self.kind == RecordKind::Call);
        matches!(self.kind, RecordKind::TypeCheck | RecordKind::Call)
            .then_some(start..start + 1 + 2 * self.type_rows)
    }

    pub fn methods(self) -> Option<std::ops::Range<usize>> {
        let start = 2 + 2 * self.type_rows;
        (self.kind == RecordKind::Call).then_some(start..start + 1 + 2 * self.method_rows)
    }

    #[inline]
    pub fn words(self) -> usize {
        record::WORDS
            + match self.kind {
                RecordKind::Bit => 0,
                RecordKind::Counter | RecordKind::Jump => 1,
                RecordKind::Branch => 2,
                RecordKind::Switch(cases) => cases as usize + 1,
                RecordKind::TypeCheck => 1 + 2 * self.type_rows,
                RecordKind::Call => 3 + 2 * (self.type_rows + self.method_rows),
            }
    }
}

/// Where a profile's parts are, from its `COUNTS` word.
#[derive(Clone)]
pub(crate) struct Parts {
    pub deoptimisations: std::ops::Range<usize>,
    pub extra: std::ops::Range<usize>,
    pub index: std::ops::Range<usize>,
}

impl Parts {
    pub fn decode(counts: u64) -> Self {
        let extra = header::WORDS + usize::from((counts >> 32) as u16);
        let index = extra + (counts >> 48) as usize;
        Self {
            deoptimisations: header::WORDS..extra,
            extra: extra..index,
            index: index..index + counts as u32 as usize,
        }
    }
}

/// Describes a method's profile.
#[derive(Clone, Debug)]
pub struct ProfileLayout {
    code_size: u32,
    rows: (u16, u16),
    extra: u16,
    records: Vec<(Site, RecordKind)>,
}

impl ProfileLayout {
    /// A profile without records, for a method of this size.
    pub fn new(code_size: u32) -> Self {
        Self { code_size, rows: (8, 8), extra: 4, records: Vec::new() }
    }

    /// Adds a record, in any order.
    pub fn record(&mut self, site: impl Into<Site>, kind: RecordKind) -> &mut Self {
        self.records.push((site.into(), kind));
        self
    }

    /// Sets how many types, and how many methods, a record tells apart. The default is 8 of each.
    pub fn rows(&mut self, types: u16, methods: u16) -> &mut Self {
        self.rows = (types, methods);
        self
    }

    /// Sets at how many positions without a record an exception can be noted. The default is 4.
    pub fn extra_exceptions(&mut self, positions: u16) -> &mut Self {
        self.extra = positions;
        self
    }

    /// The profile's length, and its words that are not zero.
    pub(crate) fn build(&self, reasons: usize) -> Result<(usize, Vec<(usize, u64)>), StoreError> {
        let mut records = self.records.clone();
        records.sort_by_key(|record| record.0);
        if let Some(pair) = records.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(StoreError::Invalid(format!(
                "position {} has two records in one slot",
                pair[0].0.position()
            )));
        }
        let counts = records.len() as u64 | (reasons as u64) << 32 | u64::from(self.extra) << 48;
        let index = Parts::decode(counts).index;
        let (mut words, mut length) = (vec![(header::COUNTS, counts)], index.end);
        for (entry, (site, kind)) in index.zip(records) {
            let shape =
                Shape { kind, type_rows: self.rows.0.into(), method_rows: self.rows.1.into() };
            words.extend([
                (entry, site.0 << OFFSET_BITS | length as u64),
                (length + record::SHAPE, shape.encode()),
            ]);
            length += shape.words();
        }
        if length >> OFFSET_BITS != 0 {
            return Err(StoreError::TooLarge("a profile is over the limit of 128 MiB"));
        }
        words.push((header::SIZES, length as u64 | u64::from(self.code_size) << 32));
        Ok((length, words))
    }
}

#[inline]
pub(crate) fn split_entry(entry: u64) -> (Site, usize) {
    (Site(entry >> OFFSET_BITS), entry as usize & ((1 << OFFSET_BITS) - 1))
}
