//! What both sides use.

// The header follows this order, and the blank lines keep rustfmt from sorting it.
pub(crate) mod arguments;

pub(crate) mod scope;

pub(crate) mod status;

pub(crate) mod isolate;

pub(crate) mod reply;

pub(crate) mod terms;

pub(crate) mod result_data;

pub(crate) mod view;

pub(crate) mod expansion;
