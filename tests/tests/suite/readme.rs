//! The programs in the README and the guides are the examples that are built and run.

use crate::suite::c_abi::{Program, cargo, succeeds};

const README: &str = include_str!("../../../README.md");
const C_GUIDE: &str = include_str!("../../../docs/c.md");

#[test]
fn the_rust_embedding_is_the_example() {
    assert!(README.contains(include_str!("../../../crates/isojit/examples/embed.rs")));
}

#[test]
fn the_c_embedding_is_the_example() {
    assert!(C_GUIDE.contains(include_str!("../../../ffi/examples/embed.c")));
}

#[test]
fn the_cpp_embedding_is_the_example() {
    let guide = include_str!("../../../docs/cpp.md");
    assert!(guide.contains(include_str!("../../../ffi/examples/embed.cpp")));
}

/// The guide's blocks in this language, in one piece.
fn blocks(guide: &str, language: &str) -> String {
    let opening = format!("```{language}\n");
    let blocks = guide.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_rust_guide_builds_its_example_and_prints_what_it_says() {
    let guide = include_str!("../../../docs/rust.md");
    let example = include_str!("../../../crates/isojit/examples/guide.rs");
    assert_eq!(blocks(guide, "rust"), example.split_once('\n').unwrap().1);
    let printed = succeeds(cargo("run").args(["-q", "-p", "isojit", "--example", "guide"]));
    assert_eq!(printed, blocks(guide, "text"));
}

#[test]
fn the_c_guide_builds_its_example_and_prints_what_it_says() {
    let (guide, _) = C_GUIDE.split_once("## A whole program").unwrap();
    let example = include_str!("../../../ffi/examples/guide.c");
    assert_eq!(blocks(guide, "c"), example.split_once('\n').unwrap().1);
    assert_eq!(Program::build(&["../../ffi/examples/guide"]).run(&[]), blocks(guide, "text"));
}
