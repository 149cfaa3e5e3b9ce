//! Encoding a function as postcard does, but always in the same way. A function has three hash maps,
//! whose order would make each request a miss in the cache.

use cranelift_codegen::ir::{AliasRegion, Function, Layout, MemFlags, MemFlagsData};
use postcard::ser_flavors::Flavor;
use serde::Serialize;

/// Most numbers take a byte or two, for which a call of `memcpy` costs more than the rest.
struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            [only] => self.0.push(only),
            [first, second] => self.0.extend_from_slice(&[first, second]),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(crate) fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    postcard::serialize_with_flavor(value, Append(out)).expect("IR encodes");
}

/// How a set with private fields encodes: its items, and a hash map that finds each one's reference.
type Set<Item, Key, Reference> = (Vec<Item>, Vec<(Key, Reference)>);
type Sets<'a> = (Set<MemFlagsData, MemFlagsData, MemFlags>, Set<(u32, &'a str), u32, AliasRegion>);

pub(crate) fn append_function(out: &mut Vec<u8>, function: &Function) {
    let Function { name, stencil: it, params } = function;
    append(out, &(name, &it.version_marker, &it.signature));
    append(out, &(&it.sized_stack_slots, &it.dynamic_stack_slots, &it.global_values, &it.dfg));

    // The data flow graph has ended with two such sets.
    let mut sets = Vec::with_capacity(1024);
    append(&mut sets, &(&it.dfg.mem_flags, &it.dfg.alias_regions));
    out.truncate(out.len() - sets.len());
    let (mut flags, mut regions): Sets<'_> = postcard::from_bytes(&sets).expect("as just encoded");
    flags.1.sort_unstable_by_key(|it| it.1);
    regions.1.sort_unstable_by_key(|it| it.0);
    append(out, &(flags, regions));
    append_layout(out, &it.layout);
    append(out, &(&it.srclocs, &it.debug_tags, &it.stack_limit));

    let (base, names) = (params.base_srcloc(), params.user_named_funcs());
    let references: Vec<_> = names.iter().map(|(reference, name)| (name, reference)).collect();
    append(out, &((!base.is_default()).then_some(base), names, references));
}

/// Cranelift's own encoding counts the instructions twice before it writes them, and each count walks a
/// linked list.
fn append_layout(out: &mut Vec<u8>, layout: &Layout) {
    let (start, mut items, mut instructions) = (out.len(), 0, Vec::with_capacity(256));
    for block in layout.blocks() {
        instructions.clear();
        instructions.extend(layout.block_insts(block));
        append(out, &(block, layout.is_cold(block), &instructions));
        items += 3 + instructions.len();
    }
    out.splice(start..start, postcard::to_stdvec(&items).expect("a number encodes"));
}

#[test]
fn equal_functions_make_equal_bytes_which_decode_to_them() {
    let many = |line: fn(u32) -> String| (0..20).map(line).collect::<String>();
    let text = format!(
        "function u0:99(i64) {{\n{}{}block0(v0: i64):\n{}@0010 call fn7()\nreturn\n}}",
        many(|n| format!("fn{n} = u0:{n}()\n")),
        many(|n| format!("region{n} = {n} \"r\"\n")),
        many(|n| format!("store region{n} v0, v0\n")),
    );
    let [first, second] = [(); 2].map(|()| {
        let (function, mut out) =
            (cranelift_reader::parse_functions(&text).unwrap().remove(0), vec![]);
        append_function(&mut out, &function);
        assert_eq!(postcard::from_bytes::<Function>(&out).unwrap(), function);
        out
    });
    assert_eq!(first, second);
}
