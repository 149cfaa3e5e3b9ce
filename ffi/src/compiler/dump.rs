//! Building and dumping graphs.

use super::job::isojit_job;
use crate::common::arguments::{
    bytes, growable, known, object, out, read, read_optional, required, slice, text, unused,
};
use crate::common::scope::{self, Scoped};
use crate::common::status::{Checked, guard, invalid, isojit_status};
use isojit::{Category, ClassId, DumpGraph, DumpNode, NodeClass, Property, ScopeMethod};
use std::ffi::{c_char, c_void};

/// The handle of a graph that is being built. A flawed one, say with an edge to no node, is left out
/// with a warning.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct isojit_dump {
    pub bits: u64,
}

/// Builds a graph. It runs only if graphs are being dumped, and cannot use the job.
pub type isojit_build_fn = Option<unsafe extern "C" fn(data: *mut c_void, dump: isojit_dump)>;

/// An `ISOJIT_CATEGORY_` number: a node's part in control flow.
pub type isojit_category = u32;
pub const ISOJIT_CATEGORY_FLOATING: isojit_category = 0;
pub const ISOJIT_CATEGORY_CONTROL_SINK: isojit_category = 1;
pub const ISOJIT_CATEGORY_CONTROL_SPLIT: isojit_category = 2;
pub const ISOJIT_CATEGORY_MERGE: isojit_category = 3;
pub const ISOJIT_CATEGORY_BEGIN: isojit_category = 4;
pub const ISOJIT_CATEGORY_END: isojit_category = 5;
pub const ISOJIT_CATEGORY_FIXED: isojit_category = 6;
pub const ISOJIT_CATEGORY_STATE: isojit_category = 7;
pub const ISOJIT_CATEGORY_PHI: isojit_category = 8;
pub const ISOJIT_CATEGORY_PROXY: isojit_category = 9;

/// An `ISOJIT_MEMBER_` number.
pub type isojit_member_kind = u32;
pub const ISOJIT_MEMBER_PROPERTY: isojit_member_kind = 1;
pub const ISOJIT_MEMBER_INPUT: isojit_member_kind = 2;
pub const ISOJIT_MEMBER_INPUT_LIST: isojit_member_kind = 3;
pub const ISOJIT_MEMBER_SUCCESSOR: isojit_member_kind = 4;
pub const ISOJIT_MEMBER_SUCCESSOR_LIST: isojit_member_kind = 5;

/// An `ISOJIT_PROPERTY_` number.
pub type isojit_property_kind = u32;
pub const ISOJIT_PROPERTY_NULL: isojit_property_kind = 0;
/// In `integer`.
pub const ISOJIT_PROPERTY_BOOL: isojit_property_kind = 1;
/// In `integer`.
pub const ISOJIT_PROPERTY_INTEGER: isojit_property_kind = 2;
/// In `real`.
pub const ISOJIT_PROPERTY_FLOAT: isojit_property_kind = 3;
/// `length` bytes at `items`.
pub const ISOJIT_PROPERTY_TEXT: isojit_property_kind = 4;
/// `length` bytes at `items`.
pub const ISOJIT_PROPERTY_BYTES: isojit_property_kind = 5;
/// `length` properties at `items`, whose names are ignored.
pub const ISOJIT_PROPERTY_LIST: isojit_property_kind = 6;
/// `length` properties at `items`.
pub const ISOJIT_PROPERTY_MAP: isojit_property_kind = 7;

/// A port or a declared property of a class. It is an array's element, and never grows.
#[repr(C)]
pub struct isojit_member {
    pub name: *const c_char,
    pub name_length: usize,
    /// A property's type, or what an input is for, such as "Value".
    pub type_name: *const c_char,
    pub type_name_length: usize,
    pub kind: isojit_member_kind,
    pub reserved: u32,
}

/// A named value. Lists and maps may nest 32 deep. It is an array's element, and never grows.
#[repr(C)]
pub struct isojit_property {
    pub name: *const c_char,
    pub name_length: usize,
    pub kind: isojit_property_kind,
    pub reserved: u32,
    pub items: *const c_void,
    pub length: usize,
    pub integer: i64,
    pub real: f64,
}

/// A kind of node.
#[repr(C)]
pub struct isojit_node_class {
    pub struct_size: u32,
    pub category: isojit_category,
    pub name: *const c_char,
    pub name_length: usize,
    pub qualified_name: *const c_char,
    pub qualified_name_length: usize,
    pub members: *const isojit_member,
    pub member_count: usize,
}

/// The method that a scope is about.
#[repr(C)]
pub struct isojit_scope_method {
    pub struct_size: u32,
    pub reserved: u32,
    pub class_name: *const c_char,
    pub class_name_length: usize,
    pub name: *const c_char,
    pub name_length: usize,
    /// Words such as "public static".
    pub modifiers: *const c_char,
    pub modifiers_length: usize,
    /// Its bytecode, or null.
    pub code: *const c_void,
    pub code_length: usize,
}
growable!(isojit_node_class = 56, isojit_scope_method.reserved = 72);

struct Building<'a> {
    graph: &'a mut DumpGraph,
    classes: Vec<ClassId>,
}

// SAFETY: no other type has this kind.
unsafe impl Scoped for Building<'_> {
    const KIND: u8 = 0xe5;
}

impl isojit_dump {
    fn with_node(self, change: impl FnOnce(&mut DumpNode<'_>)) -> Checked<()> {
        scope::with(self.bits, |Building { graph, .. }| {
            graph
                .last_node()
                .map(|mut node| change(&mut node))
                .ok_or_else(|| invalid("there is no node yet"))
        })
    }
}

impl isojit_property {
    unsafe fn read(&self, depth: u32) -> Checked<(String, Property)> {
        unused(self.reserved)?;
        // SAFETY: the caller's contract.
        unsafe {
            let inner = || {
                slice(self.items.cast::<Self>(), self.length)?
                    .iter()
                    .map(|item| item.read(depth + 1))
                    .collect::<Checked<Vec<_>>>()
            };
            let value = match self.kind {
                ISOJIT_PROPERTY_NULL => Property::Null,
                ISOJIT_PROPERTY_BOOL => Property::Bool(self.integer != 0),
                ISOJIT_PROPERTY_INTEGER => Property::Integer(self.integer),
                ISOJIT_PROPERTY_FLOAT => Property::Float(self.real),
                ISOJIT_PROPERTY_TEXT => {
                    Property::Text(text(self.items.cast(), self.length)?.into())
                }
                ISOJIT_PROPERTY_BYTES => bytes(self.items, self.length)?.into(),
                ISOJIT_PROPERTY_LIST | ISOJIT_PROPERTY_MAP if depth >= 32 => {
                    return Err(invalid("a property nests too deeply"));
                }
                ISOJIT_PROPERTY_LIST => {
                    Property::List(inner()?.into_iter().map(|(_, value)| value).collect())
                }
                ISOJIT_PROPERTY_MAP => Property::Map(inner()?),
                kind => known(None, "kind of property", kind)?,
            };
            Ok((text(self.name, self.name_length)?.into(), value))
        }
    }
}

impl isojit_node_class {
    unsafe fn into_class(self) -> Checked<NodeClass> {
        let category = match self.category {
            ISOJIT_CATEGORY_FLOATING => None,
            ISOJIT_CATEGORY_CONTROL_SINK => Some(Category::ControlSink),
            ISOJIT_CATEGORY_CONTROL_SPLIT => Some(Category::ControlSplit),
            ISOJIT_CATEGORY_MERGE => Some(Category::Merge),
            ISOJIT_CATEGORY_BEGIN => Some(Category::Begin),
            ISOJIT_CATEGORY_END => Some(Category::End),
            ISOJIT_CATEGORY_FIXED => Some(Category::Fixed),
            ISOJIT_CATEGORY_STATE => Some(Category::State),
            ISOJIT_CATEGORY_PHI => Some(Category::Phi),
            ISOJIT_CATEGORY_PROXY => Some(Category::Proxy),
            other => known(None, "category", other)?,
        };
        // SAFETY: the caller's contract.
        unsafe {
            let class = NodeClass::new(
                text(self.name, self.name_length)?,
                text(self.qualified_name, self.qualified_name_length)?,
            );
            let class = category.into_iter().fold(class, NodeClass::category);
            slice(self.members, self.member_count)?.iter().try_fold(class, |class, member| {
                let (name, type_name) = (
                    text(member.name, member.name_length)?,
                    text(member.type_name, member.type_name_length)?,
                );
                unused(member.reserved)?;
                match member.kind {
                    ISOJIT_MEMBER_PROPERTY => Ok(class.property(name, type_name)),
                    ISOJIT_MEMBER_INPUT => Ok(class.input(name, type_name)),
                    ISOJIT_MEMBER_INPUT_LIST => Ok(class.input_list(name, type_name)),
                    ISOJIT_MEMBER_SUCCESSOR => Ok(class.successor(name)),
                    ISOJIT_MEMBER_SUCCESSOR_LIST => Ok(class.successor_list(name)),
                    kind => known(None, "kind of member", kind),
                }
            })
        }
    }
}

/// Opens a scope for the graphs that follow, such as a method or an inlined callee. `method` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_open_scope(
    job: isojit_job,
    name: *const c_char,
    length: usize,
    method: *const isojit_scope_method,
) -> isojit_status {
    // SAFETY: the caller's contract.
    guard(|| unsafe {
        let convert = |given: isojit_scope_method| -> Checked<_> {
            let method = ScopeMethod::new(
                text(given.class_name, given.class_name_length)?,
                text(given.name, given.name_length)?,
            );
            let method = method.modifiers(text(given.modifiers, given.modifiers_length)?);
            Ok(if given.code.is_null() {
                method
            } else {
                method.code(bytes(given.code, given.code_length)?)
            })
        };
        let wanted = job.tell(|job| job.wants_dumps())?;
        let (name, method) = (
            text(name, length)?,
            read_optional(method)?.filter(|_| wanted).map(convert).transpose()?,
        );
        job.tell(|job| job.open_scope(&name, method.as_ref()))
    })
}

/// Closes the innermost scope. The job's end closes the rest.
#[unsafe(no_mangle)]
pub extern "C" fn isojit_job_close_scope(job: isojit_job) -> isojit_status {
    guard(|| job.tell(|job| job.close_scope()))
}

/// Dumps the graph that `build` makes, if graphs are being dumped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_job_dump(
    job: isojit_job,
    title: *const c_char,
    length: usize,
    build: isojit_build_fn,
    data: *mut c_void,
) -> isojit_status {
    // SAFETY: the caller's contract, and it gave the function and its data together.
    guard(|| unsafe {
        let (title, build) = (text(title, length)?, required(build, "build")?);
        job.tell(|job| {
            job.dump(title, |graph| {
                scope::lend(&mut Building { graph, classes: Vec::new() }, |bits| {
                    build(data, isojit_dump { bits })
                })
            })
        })
    })
}

/// Adds a class, and gives its number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_dump_class(
    dump: isojit_dump,
    node_class: *const isojit_node_class,
    number: *mut u32,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (class, number) = unsafe { (read(node_class)?.into_class()?, out(number)?) };
        scope::with(dump.bits, |Building { graph, classes }| {
            number.write(classes.len() as u32);
            classes.push(graph.class(class));
            Ok(())
        })
    })
}

/// Adds a node. Ids are below 2^31, and Seafoam wants one to be 0. `block` and `probability` are
/// negative if it has none. Viewers show the property "label".
#[unsafe(no_mangle)]
pub extern "C" fn isojit_dump_node(
    dump: isojit_dump,
    id: u32,
    class_number: u32,
    block: i32,
    probability: f64,
) -> isojit_status {
    guard(|| {
        scope::with(dump.bits, |Building { graph, classes }| {
            let mut node =
                graph.node(id, *known(classes.get(class_number as usize), "class", class_number)?);
            if let Ok(block) = block.try_into() {
                node.block(block);
            }
            if probability >= 0.0 {
                node.probability(probability);
            }
            Ok(())
        })
    })
}

/// Gives the last node a property.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_dump_property(
    dump: isojit_dump,
    property: *const isojit_property,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (name, value) = unsafe { object(property, "property")?.read(0) }?;
        dump.with_node(|node| _ = node.property(name, value))
    })
}

/// Connects the last node's input or successor port of this name to a node, which may be added later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_dump_edge(
    dump: isojit_dump,
    port: *const c_char,
    length: usize,
    node: u32,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        unsafe { text(port, length) }
            .and_then(|port| dump.with_node(|last| _ = last.edge(&port, node)))
    })
}

/// Adds a block of the schedule, with its nodes and the blocks that follow it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn isojit_dump_block(
    dump: isojit_dump,
    id: u32,
    nodes: *const u32,
    node_count: usize,
    successors: *const u32,
    successor_count: usize,
) -> isojit_status {
    guard(|| {
        // SAFETY: the caller's contract.
        let (nodes, successors) =
            unsafe { (slice(nodes, node_count)?, slice(successors, successor_count)?) };
        scope::with(dump.bits, |Building { graph, .. }| {
            graph.block(id, nodes.iter().copied(), successors.iter().copied());
            Ok(())
        })
    })
}
