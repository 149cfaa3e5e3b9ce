//! isojit as a guest in a C program, whose `main` hides no signal. The cases are in `tests/c/host.c` and
//! `conditions.c`.

use crate::suite::SCRIPTED;
use crate::suite::c_abi::{LIBRARY, Program, succeeds};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

macro_rules! cases {
    ($file:literal: $($case:ident),*) => {$(
        #[test]
        fn $case() {
            assert_eq!(Program::build(&[$file]).run(&[stringify!($case), SCRIPTED]), "", "the library printed");
        }
    )*};
}

cases!(
    "host":
    keeps_its_signals,
    ignores_or_reaps_children,
    starts_on_a_thread_that_exits,
    is_killed,
    gets_ctrl_c,
    forks_with_work_in_flight,
    is_profiled,
    pauses,
    has_a_large_heap,
    has_descriptors,
    is_idle
);

cases!(
    "conditions":
    is_short_of_address_space,
    is_short_of_descriptors,
    starts_with_few_descriptors,
    closes_its_standard_streams,
    changes_its_directory,
    is_refused_calls,
    stops_polling,
    counts_descriptors_and_threads
);

#[test]
fn has_no_proc_or_another_namespaces() {
    let program = Program::build(&["conditions"]);
    for (case, wrapper) in [
        ("cannot_measure", "bwrap --dev-bind / / --tmpfs /proc"),
        ("has_another_proc", "unshare -Upf"),
    ] {
        let mut words = wrapper.split(' ');
        let mut command = Command::new(words.next().unwrap());
        succeeds(command.args(words).arg(program.path()).args([case, SCRIPTED]));
    }
}

#[test]
fn confines_a_compiler_that_it_has_registered() {
    Program::build(&["confined"]).run(&[]);
}

#[test]
fn is_unprivileged() {
    let program = Program::build(&["host"]);
    std::fs::set_permissions(&program.0, std::fs::Permissions::from_mode(0o755)).unwrap();
    // The build folder may be out of that user's reach.
    succeeds(Command::new("install").arg(SCRIPTED).arg(program.0.path()));
    program.run(&["is_unprivileged", "./scripted"]);
}

#[test]
fn unloads_the_library() {
    Program::build(&["unload"]).run(&[LIBRARY.join("libisojit.so").to_str().unwrap(), SCRIPTED]);
}
