//! Random programs give the same in plain Cranelift and in both tiers: values, memory, traps, and the
//! source locations of traps and calls. Frames stay within their limits.
//!
//! `ISOJIT_SEEDS=0..100000` chooses the programs.

mod generate;
mod traps;

use isojit::{Client, Isolate, ProfileStore};
use isojit_cranelift::codegen::ir::{Function, SourceLoc, TrapCode};
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use isojit_cranelift::codegen::settings::{self, Configurable};
use isojit_cranelift::codegen::{CompiledCode, Context};
use isojit_cranelift::jit::{JITBuilder, JITModule};
use isojit_cranelift::module::{
    DataDescription, DataId, FuncId, Linkage, Module, default_libcall_names,
};
use isojit_cranelift::{Cranelift, TieredJit, native};
use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use traps::{Entry, Stack};

const INPUTS: usize = 80;

fn main() {
    isojit::serve_if_isolate(Cranelift::from_setup);
    let seeds = std::env::var("ISOJIT_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("a range, such as 0..200");
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.enable("preserve_frame_pointers").unwrap();
    let isa = native::builder().unwrap().finish(settings::Flags::new(flags)).unwrap();
    let client =
        Client::builder(Isolate::current_exe()).profiles(&ProfileStore::new(1 << 20).unwrap());
    let (client, mut stack) = (Arc::new(client.start().unwrap()), Stack::new());
    let (mut traps, mut calls) = (0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        for run in compare(seed, &isa, &client, &mut stack) {
            traps += usize::from(run.outcome.is_err());
            calls += run.callers.len();
        }
    }
    println!("programs {seeds}, with {traps} traps and {calls} calls placed");
    println!("1 passed, 0 failed");
}

thread_local!(static CALLERS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

extern "C" fn host(cells: &mut u64, value: u64, return_address: usize) -> u64 {
    CALLERS.with_borrow_mut(|callers| callers.extend(return_address.checked_sub(1)));
    std::mem::replace(cells, value.rotate_left(7))
}

/// All that a program can show of one call.
#[derive(Debug, PartialEq)]
struct Run {
    outcome: Result<u64, Option<(TrapCode, SourceLoc)>>,
    cells: [u64; 8],
    data: [u64; 2],
    callers: Vec<Option<SourceLoc>>,
}

/// Each code with its function and address, oldest first.
#[derive(Default)]
struct CodeMap(Vec<(FuncId, usize, CompiledCode)>);

impl CodeMap {
    fn find(&self, address: usize) -> Option<(&CompiledCode, u32, SourceLoc)> {
        self.0.iter().find_map(|(_, start, code)| {
            let offset =
                address.checked_sub(*start).filter(|it| *it < code.code_buffer().len())? as u32;
            let ranges = code.buffer.get_srclocs_sorted().iter();
            let range = ranges.into_iter().find(|it| (it.start..it.end).contains(&offset));
            Some((code, offset, range.map(|it| it.loc).unwrap_or_default()))
        })
    }

    fn trap(&self, address: usize) -> Option<(TrapCode, SourceLoc)> {
        let (code, offset, location) = self.find(address)?;
        Some((code.buffer.traps().iter().find(|trap| trap.offset == offset)?.code, location))
    }

    fn latest(&self, id: FuncId) -> &CompiledCode {
        &self.0.iter().rfind(|(owner, ..)| *owner == id).unwrap().2
    }
}

struct Loaded<'a> {
    entry: *const u8,
    data: [*const u8; 2],
    map: &'a Mutex<CodeMap>,
}

impl Loaded<'_> {
    fn run(&self, stack: &mut Stack, inputs: &[u64]) -> Vec<Run> {
        // SAFETY: the last function has this signature.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(self.entry) };
        let data = self.data.map(|address| address.cast::<u64>().cast_mut());
        let run = |&input: &u64| {
            let mut cells = [1, 2, 3, 4, 5, 6, 7, 8];
            // SAFETY: each is a writable cell, here and below.
            data.iter().zip([10, 20]).for_each(|(cell, value)| unsafe { cell.write(value) });
            let outcome = stack.call(entry, cells.as_mut_ptr(), input);
            let map = self.map.lock().unwrap();
            Run {
                outcome: outcome.map_err(|address| map.trap(address)),
                cells,
                // SAFETY: as above.
                data: data.map(|cell| unsafe { cell.read() }),
                callers: CALLERS.take().into_iter().map(|at| Some(map.find(at)?.2)).collect(),
            }
        };
        inputs.iter().map(run).collect()
    }
}

fn declare(module: &mut impl Module, functions: &[Function]) -> (Vec<FuncId>, [DataId; 2]) {
    module.declare_function("host", Linkage::Import, &functions[0].signature).unwrap();
    let data = [(); 2].map(|()| {
        let (id, mut cell) =
            (module.declare_anonymous_data(true, false).unwrap(), DataDescription::new());
        cell.define_zeroinit(8);
        module.define_data(id, &cell).map(|()| id).unwrap()
    });
    let declare =
        |function: &Function| module.declare_anonymous_function(&function.signature).unwrap();
    (functions.iter().map(declare).collect(), data)
}

fn compare(seed: u64, isa: &OwnedTargetIsa, client: &Arc<Client>, stack: &mut Stack) -> Vec<Run> {
    let mut random = fastrand::Rng::with_seed(seed);
    let text = generate::program(&mut random);
    let functions =
        cranelift_reader::parse_functions(&text).unwrap_or_else(|it| panic!("{text}{it}"));
    let inputs: Vec<_> = (0..INPUTS).map(|_| random.u64(..)).collect();
    let builder = || {
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.symbol("host", host as *const u8);
        builder
    };

    let mut plain = JITModule::new(builder());
    let (mut ids, data) = declare(&mut plain, &functions);
    let compile = |(&id, function): (&FuncId, &Function)| {
        let mut context = Context::for_function(function.clone());
        plain.define_function(id, &mut context).unwrap_or_else(|it| panic!("{text}{it:?}"));
        (id, context.take_compiled_code().unwrap())
    };
    let codes: Vec<_> = ids.iter().zip(&functions).map(compile).collect();
    plain.finalize_definitions().unwrap();
    let place = |(id, code)| (id, plain.get_finalized_function(id).addr(), code);
    let plain_map = Mutex::new(CodeMap(codes.into_iter().map(place).collect()));
    let entry = plain.get_finalized_function(*ids.last().unwrap());
    let expected =
        Loaded { entry, data: data.map(|id| plain.get_finalized_data(id).0), map: &plain_map }
            .run(stack, &inputs);

    let mut jit = TieredJit::new(builder(), isa.clone(), client.clone()).unwrap();
    let map = Arc::new(Mutex::new(CodeMap::default()));
    let sink = map.clone();
    jit.on_install(move |it| {
        sink.lock().unwrap().0.push((it.id, it.address.addr(), it.code.clone()))
    });
    jit.tier_up_after(u64::MAX);
    declare(&mut jit, &functions);
    ids.iter()
        .zip(&functions)
        .for_each(|(&id, function)| jit.submit_function(id, function).unwrap());
    jit.finalize().unwrap();
    let entry = jit.get_finalized_function(*ids.last().unwrap());
    let tiered = Loaded { entry, data: data.map(|id| jit.get_finalized_data(id).0), map: &map };
    let mut check = |stage: &str| {
        for (got, expected) in tiered.run(stack, &inputs).iter().zip(&expected) {
            assert!(got == expected, "{text}seed {seed} {stage}:\n{got:x?}\nis not\n{expected:x?}");
        }
    };
    check("in tier 1");
    random.shuffle(&mut ids);
    for id in ids {
        jit.tier_up(id)
            .unwrap()
            .wait()
            .unwrap_or_else(|it| panic!("{text}seed {seed}, {id}: {it}"));
        check(&format!("with {id} in tier 2"));
        let (map, plain_map) = (map.lock().unwrap(), plain_map.lock().unwrap());
        let frame = |code: &CompiledCode| code.buffer.frame_layout().unwrap().frame_to_fp_offset;
        let growth = if map.latest(id).buffer.call_sites().next().is_some() { 64 } else { 1024 };
        let (got, plain) = (frame(map.latest(id)), frame(plain_map.latest(id)));
        assert!(
            got <= plain + growth,
            "{text}seed {seed}: the frame of {id} grew from {plain} to {got}"
        );
    }
    // SAFETY: every call has returned.
    unsafe {
        jit.free_memory();
        plain.free_memory();
    }
    expected
}
