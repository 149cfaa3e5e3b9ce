//! The scripted compiler as an isolate.

fn main() {
    isojit::serve_if_isolate(isojit_tests::Scripted::from_setup);
    println!("not an isolate");
}
