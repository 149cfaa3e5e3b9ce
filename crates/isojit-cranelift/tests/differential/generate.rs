//! Random programs, with every feature whose meaning is tied to one function or one call.
//!
//! Function `n` is `u0:n`. It takes the address of eight cells, a value and a depth, and gives a
//! value. It calls only earlier functions, and itself while the depth lasts, so it ends. `u0:0` is the
//! host's, `u0:1` tells the host where it was called from, and `u1:0` and `u1:1` are a cell each.

use fastrand::Rng;
use std::fmt::Write;

/// Every function has one of these. With the last, it gets a copy of the cells.
const SIGNATURES: [&str; 3] = [
    "(i64, i64, i64) -> i64 system_v",
    "(i64, i64, i64) -> i64 tail",
    "(i64 sarg(64), i64, i64) -> i64 system_v",
];
/// The number of a function that only accesses cells.
const ACCESSOR: usize = 2;
const TAIL: usize = 1;
const COPYING: usize = 2;
const REPORT_CALLER: &str = "function u0:1(i64, i64, i64) -> i64 system_v {
    fn0 = u0:0(i64, i64, i64) -> i64 system_v
block0(v0: i64, v1: i64, v2: i64):
    v3 = get_return_address.i64
    v4 = call fn0(v0, v1, v3)
    return v4
}
";

/// Its last function has the first signature.
pub fn program(random: &mut Rng) -> String {
    let (mut text, mut signatures) = (REPORT_CALLER.to_owned(), vec![0, 0]);
    let last = random.usize(3..8);
    for number in 2..=last {
        let is_plain = number == last || random.u8(..4) > 0;
        signatures.push(if is_plain { 0 } else { random.usize(1..SIGNATURES.len()) });
        text += &Writer::new(random, &signatures).function();
    }
    text
}

struct Writer<'a> {
    random: &'a mut Rng,
    /// Of each function so far. The last is this one.
    signatures: &'a [usize],
    text: String,
    values: usize,
    blocks: usize,
    /// Written before each instruction of the current statement.
    location: String,
    /// The value so far, which every statement reads and most replace.
    value: String,
    /// The alias region of each of the caller's cells, and then of each of its own.
    regions: Vec<&'static str>,
    /// A cell that nothing writes during the call. Such a function makes no calls.
    constant_cell: Option<usize>,
    /// With a slot, it has cells of its own.
    slot_bytes: Option<u32>,
    calls_left: u32,
    /// It may use what keeps it from being inlined.
    is_unusual: bool,
    /// It only reads or writes a cell or two, so that nothing else hides those from its caller.
    is_accessor: bool,
}

impl<'a> Writer<'a> {
    fn new(random: &'a mut Rng, signatures: &'a [usize]) -> Self {
        let tags = ["", "region0", "region1", "region2"];
        let tags = &tags[..if random.u8(..3) == 0 { 1 } else { 4 }];
        let is_accessor = signatures.len() == ACCESSOR + 1 || random.u8(..8) == 0;
        let constant_cell = (random.u8(..5) == 0).then_some(0).filter(|_| signatures.len() < 5);
        let slots = if is_accessor { &[None][..] } else { &[None, None, Some(64), Some(256)] };
        Self {
            regions: (0..16).map(|_| tags[random.usize(..tags.len())]).collect(),
            constant_cell,
            slot_bytes: *random.choice(slots).unwrap(),
            is_accessor,
            calls_left: if constant_cell.is_some() { 0 } else { signatures.len() as u32 - 1 },
            is_unusual: random.u8(..5) == 0,
            text: String::new(),
            values: 3,
            blocks: 1,
            location: String::new(),
            value: "v1".into(),
            random,
            signatures,
        }
    }

    fn function(mut self) -> String {
        let number = self.signatures.len() - 1;
        let mut head = format!("function u0:{number}{} {{\n", SIGNATURES[self.signatures[number]]);
        if let Some(bytes) = self.slot_bytes {
            writeln!(head, "ss0 = explicit_slot {bytes}, align = 8").unwrap();
        }
        // Each function numbers its regions, its data and its callees in its own way.
        let (mut ids, first_data) = ([0, 1, 2], self.random.usize(..2));
        self.random.shuffle(&mut ids);
        if self.regions.iter().any(|region| !region.is_empty()) {
            (0..3).for_each(|n| writeln!(head, "region{n} = {} \"r{n}\"", ids[n]).unwrap());
        }
        (0..2).for_each(|n| {
            writeln!(head, "gv{n} = symbol colocated u1:{}", n ^ first_data).unwrap()
        });
        (0..3).for_each(|n| writeln!(head, "sig{n} = {}", SIGNATURES[n]).unwrap());
        for callee in 1..=number {
            writeln!(head, "fn{callee} = colocated u0:{callee} sig{}", self.signatures[callee])
                .unwrap();
        }
        head += "fn0 = u0:0 sig0\nblock0(v0: i64, v1: i64, v2: i64):\n";
        if self.slot_bytes.is_some() {
            let own = self.define("stack_addr.i64 ss0");
            for cell in 0..8 {
                self.emit(&format!(
                    "store notrap {} v1, {own}+{}",
                    self.regions[8 + cell],
                    cell * 8
                ));
            }
        }
        if self.is_accessor {
            (0..self.random.usize(1..3)).for_each(|_| self.access());
        } else {
            let count = self.random.usize(1..8);
            self.statements(count, 0);
        }
        self.finish();
        head + &self.text + "}\n"
    }

    fn emit(&mut self, instruction: &str) {
        writeln!(self.text, "{} {instruction}", self.location).unwrap();
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values - 1)
    }

    fn define(&mut self, instruction: &str) -> String {
        let value = self.fresh();
        self.emit(&format!("{value} = {instruction}"));
        value
    }

    fn constant(&mut self, number: u64) -> String {
        self.define(&format!("iconst.i64 {number:#x}"))
    }

    fn block(&mut self) -> String {
        self.blocks += 1;
        format!("block{}", self.blocks - 1)
    }

    /// Starts a block whose parameter is the value so far.
    fn join(&mut self, block: &str) {
        self.value = self.fresh();
        writeln!(self.text, "{block}({}: i64):", self.value).unwrap();
    }

    fn mix(&mut self, other: &str) {
        let odd = self.random.u64(..) | 1;
        let odd = self.constant(odd);
        let product = self.define(&format!("imul {}, {odd}", self.value));
        self.value = self.define(&format!("iadd {product}, {other}"));
    }

    /// A value that is 0 one time in 2 to the power of `bits`.
    fn rarely_zero(&mut self, bits: u32) -> String {
        let shift = self.constant((64 - bits).into());
        self.define(&format!("ushr {}, {shift}", self.value))
    }

    fn statements(&mut self, count: usize, nesting: u32) {
        for _ in 0..count {
            // Few locations, so that one function's often lie just below another's first.
            let location = self.random.u32(..24);
            self.location = if location == 0 { String::new() } else { format!("@{location:04x}") };
            match self.random.u8(..20) {
                0..6 => self.access(),
                6..9 if self.calls_left > 0 => self.call(),
                9..12 if self.calls_left > 0 => self.share_a_cell(),
                12 => self.data(),
                13 | 14 => self.trap(),
                15 | 16 if nesting < 2 => self.branch(nesting + 1),
                17 if nesting < 1 => self.repeat(),
                18 if self.is_unusual => self.unusual(),
                _ => self.compute(),
            }
        }
    }

    /// The address of one set of cells, and where its regions begin.
    fn cells(&mut self) -> (String, usize) {
        match self.slot_bytes.is_some() && self.random.bool() {
            true => (self.define("stack_addr.i64 ss0"), 8),
            false => ("v0".into(), 0),
        }
    }

    fn access(&mut self) {
        // Mostly the same cell, so that callers and callees meet.
        let cell = if self.random.u8(..4) == 0 { self.random.usize(..8) } else { 0 };
        let ((cells, first), value) = (self.cells(), self.value.clone());
        let trusted = self.random.choice(["", "notrap aligned", "notrap little"]).unwrap();
        let flags = format!("{trusted} {}", self.regions[first + cell]);
        let place = format!("{cells}+{}", cell * 8);
        let read = match self.random.u8(..10) {
            _ if self.constant_cell == Some(first + cell) => {
                format!("load.i64 notrap readonly can_move {} {place}", self.regions[cell])
            }
            0..4 => return self.emit(&format!("store {flags} {value}, {place}")),
            4 => return self.emit(&format!("istore16 {flags} {value}, {place}")),
            5 => format!("sload8.i64 {flags} {place}"),
            6 if cell == 0 => format!("atomic_rmw.i64 {flags} xor {cells}, {value}"),
            _ => format!("load.i64 {flags} {place}"),
        };
        let read = self.define(&read);
        self.mix(&read);
    }

    fn data(&mut self) {
        let symbol = self.random.usize(..2);
        let address = self.define(&format!("symbol_value.i64 gv{symbol}"));
        let old = self.define(&format!("load.i64 {address}"));
        self.mix(&old);
        self.emit(&format!("store {}, {address}", self.value));
    }

    fn compute(&mut self) {
        let (value, bits) = (self.value.clone(), self.random.u128(..));
        let result = match self.random.u8(..4) {
            0 => {
                let vector = self.define(&format!("splat.i64x2 {value}"));
                let bytes = self.define(&format!("bitcast.i8x16 little {vector}"));
                let constant = self.define(&format!("vconst.i8x16 {bits:#034x}"));
                let picks = self.random.u128(..) & u128::from_le_bytes([31; 16]);
                let picked = self.define(&format!("shuffle {bytes}, {constant}, {picks:#034x}"));
                let words = self.define(&format!("bitcast.i64x2 little {picked}"));
                self.define(&format!("extractlane {words}, 1"))
            }
            1 => {
                let float = self.define(&format!("fcvt_from_uint.f64 {value}"));
                let root = self.define(&format!("sqrt {float}"));
                self.define(&format!("fcvt_to_sint_sat.i64 {root}"))
            }
            _ => {
                let operation = self.random.choice(["bxor", "rotl", "umulhi", "smin"]).unwrap();
                self.define(&format!("{operation} {value}, v1"))
            }
        };
        self.mix(&result);
    }

    fn trap(&mut self) {
        let salt = self.random.u64(..);
        let salt = self.constant(salt);
        self.mix(&salt);
        let (divisor, code) = (self.rarely_zero(5), self.random.u8(1..9));
        let result = match self.random.u8(..4) {
            0 => self.define(&format!("urem {salt}, {divisor}")),
            1 => return self.emit(&format!("trapz {divisor}, user{code}")),
            2 => {
                let small = self.constant(1 << 59);
                self.define(&format!("uadd_overflow_trap {}, {small}, user{code}", self.value))
            }
            _ => {
                let null = self.constant(0);
                let address = self.define(&format!("select {divisor}, v0, {null}"));
                // A plain load can be merged into its user, and then has that one's location.
                self.define(&format!("atomic_load.i64 user{code} {} {address}", self.regions[0]))
            }
        };
        self.mix(&result);
    }

    fn branch(&mut self, nesting: u32) {
        let (arms, join) = ([self.block(), self.block(), self.block()], self.block());
        let bits = self.random.choice([1, 2, 9]).unwrap();
        let (choice, before) = (self.rarely_zero(bits), self.value.clone());
        let arms = if self.random.bool() {
            self.emit(&format!("brif {choice}, {}, {}", arms[0], arms[1]));
            &arms[..2]
        } else {
            let index = self.define(&format!("ireduce.i32 {choice}"));
            self.emit(&format!("br_table {index}, {}, [{}, {}]", arms[0], arms[1], arms[2]));
            &arms[..]
        };
        for (index, arm) in arms.iter().enumerate() {
            writeln!(self.text, "{arm}:").unwrap();
            self.value = before.clone();
            let count = self.random.usize(..3);
            self.statements(count, nesting);
            match index > 0 && self.random.u8(..4) == 0 {
                true => self.finish(),
                false => self.emit(&format!("jump {join}({})", self.value)),
            }
        }
        self.join(&join);
    }

    fn repeat(&mut self) {
        let (head, exit, turns) = (self.block(), self.block(), self.random.u64(1..4));
        let (turns, left, value) = (self.constant(turns), self.fresh(), self.fresh());
        self.emit(&format!("jump {head}({}, {turns})", self.value));
        writeln!(self.text, "{head}({value}: i64, {left}: i64):").unwrap();
        self.value = value;
        self.statements(3, 1);
        let one = self.constant(1);
        let left = self.define(&format!("isub {left}, {one}"));
        self.emit(&format!("brif {left}, {head}({0}, {left}), {exit}({0})", self.value));
        self.join(&exit);
    }

    fn earlier_function(&mut self, signature: Option<usize>) -> Option<usize> {
        let fits = |&callee: &usize| signature.is_none_or(|it| it == self.signatures[callee]);
        let fitting: Vec<_> = (1..self.signatures.len() - 1).filter(fits).collect();
        self.random.choice(fitting)
    }

    fn call(&mut self) {
        self.calls_left -= 1;
        let (callee, (cells, _)) = (self.earlier_function(None).unwrap(), self.cells());
        let (signature, zero) = (self.signatures[callee], self.constant(0));
        let arguments = format!("({cells}, {}, {zero})", self.value);
        let result = match self.random.u8(..12) {
            0 => self.define(&format!("call fn0{arguments}")),
            1 => return self.recurse(&cells),
            2..5 => {
                let other = self.earlier_function(Some(signature)).unwrap();
                let [usual, rare] =
                    [callee, other].map(|n| self.define(&format!("func_addr.i64 fn{n}")));
                let bits = self.random.u32(1..5);
                let choice = self.rarely_zero(bits);
                let target = self.define(&format!("select {choice}, {usual}, {rare}"));
                self.define(&format!("call_indirect sig{signature}, {target}{arguments}"))
            }
            // Cranelift cannot give a stack map to a call that copies a struct.
            5 if self.is_unusual && self.slot_bytes.is_some() && signature != COPYING => {
                self.define(&format!("call fn{callee}{arguments}, stack_map=[i64 @ ss0+0]"))
            }
            6 | 7 if self.is_unusual => {
                let (normal, handler, before) = (self.block(), self.block(), self.value.clone());
                self.emit(&format!(
                    "try_call fn{callee}{arguments}, sig{signature}, {normal}(ret0), [ tag1: {handler} ]"
                ));
                writeln!(self.text, "{handler}:\ntrap user20").unwrap();
                self.join(&normal);
                before
            }
            _ => self.define(&format!("call fn{callee}{arguments}")),
        };
        self.mix(&result);
    }

    /// Writes a cell before each of one or two calls, and reads it after them.
    fn share_a_cell(&mut self) {
        self.calls_left -= 1;
        let ((cells, first), zero) = (self.cells(), self.constant(0));
        let flags = format!("notrap aligned {}", self.regions[first]);
        for _ in 0..self.random.u8(1..3) {
            self.emit(&format!("store {flags} {}, {cells}", self.value));
            self.mix("v1");
            let result =
                self.define(&format!("call fn{ACCESSOR}({cells}, {}, {zero})", self.value));
            self.mix(&result);
        }
        let read = self.define(&format!("load.i64 {flags} {cells}"));
        self.mix(&read);
    }

    fn recurse(&mut self, cells: &str) {
        let (deeper, join, one) = (self.block(), self.block(), self.constant(1));
        self.emit(&format!("brif v2, {deeper}, {join}({})", self.value));
        writeln!(self.text, "{deeper}:").unwrap();
        let (depth, number) = (self.define(&format!("isub v2, {one}")), self.signatures.len() - 1);
        let result = self.define(&format!("call fn{number}({cells}, {}, {depth})", self.value));
        self.emit(&format!("jump {join}({result})"));
        self.join(&join);
    }

    fn unusual(&mut self) {
        match self.random.u8(..3) {
            0 => self.emit("sequence_point"),
            which => {
                // A frame is aligned, whichever it is.
                let pointer = if which == 1 { "get_stack_pointer" } else { "get_frame_pointer" };
                let (pointer, mask) = (self.define(&format!("{pointer}.i64")), self.constant(15));
                let low = self.define(&format!("band {pointer}, {mask}"));
                self.mix(&low);
            }
        }
    }

    fn finish(&mut self) {
        let may_jump = self.signatures.last() == Some(&TAIL) && self.constant_cell.is_none();
        match self.earlier_function(Some(TAIL)).filter(|_| may_jump) {
            Some(callee) => {
                let zero = self.constant(0);
                self.emit(&format!("return_call fn{callee}(v0, {}, {zero})", self.value));
            }
            None => self.emit(&format!("return {}", self.value)),
        }
    }
}
