//! A test owns no `main`, and can still be its own isolate.
#![deny(unsafe_code)]

use isojit::{Client, Isolate, Sandbox};
use isojit_tests::{Rig, Scripted, failure};

isojit::register_compiler!(Scripted::from_setup);

#[test]
fn a_registered_compiler_serves_before_main() {
    let rig = Rig::start(Client::builder(Isolate::current_exe()).sandbox(Sandbox::Required));
    assert_ne!(rig.run("pid"), std::process::id().to_string());
    assert!(failure(&rig.go("panic")).reason().contains("scripted panic"));
    assert_eq!(rig.run("emit next"), "next");
}
