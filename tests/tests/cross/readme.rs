//! The README's programs are the examples that are built and run.

const README: &str = include_str!("../../../README.md");

#[test]
fn the_rust_embedding_is_the_example() {
    assert!(README.contains(include_str!("../../../crates/isojit/examples/embed.rs")));
}

#[test]
fn the_c_embedding_is_the_example() {
    assert!(README.contains(include_str!("../../../ffi/examples/embed.c")));
}
