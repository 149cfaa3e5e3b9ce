//! `run` and `compile`.

use crate::Folder;

#[test]
fn the_examples_pass_in_every_configuration() {
    let folder = Folder::new();
    for flags in [
        "--isolate process",
        "--isolate thread",
        "--tier 1",
        "--isolates 3 --set enable_verifier=false",
    ] {
        let ran = folder.isojit(&format!("run fib.clif primes.clif geometry.clif {flags}"));
        ran.ends(0, "9 passed, 0 failed");
        assert!(ran.out.contains("%fib(10) -> 55"));
        assert_eq!(ran.err.lines().filter(|line| line.starts_with("opt done")).count(), 7);
    }
    let quiet = folder.isojit("run --quiet fib.clif");
    assert_eq!((quiet.out.as_str(), quiet.err.as_str()), ("3 passed, 0 failed\n", ""));
    let compiled = folder.isojit("compile --stats primes.clif");
    compiled.ends(0, "3 compiled, 0 failed");
    assert!(compiled.out.contains("target_code_size"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_refusal_and_a_panic_cost_only_their_own_functions() {
    let folder = Folder::new();
    folder.isojit("run mixed.clif --events log").ends(1, "2 passed, 0 failed, 2 did not compile");
    let log = folder.json_lines("log");
    let failures: Vec<_> = log.iter().filter(|line| line["event"] == "failure").collect();
    let [divide, convert] = failures[..] else { panic!("{failures:?}") };
    assert!(
        divide["name"] == "%wide_divide"
            && divide["kind"] == "bailout"
            && divide["permanent"] == true
    );
    assert!(convert["name"] == "%wide_convert" && convert["kind"] == "error");
    let trace = convert["stack_trace"].as_str().unwrap();
    assert!(trace.contains("panicked at") && trace.contains("cranelift_codegen"), "{trace}");
    folder.isojit("compile mixed.clif").ends(1, "2 compiled, 2 failed");
}

#[test]
fn wrong_results_traps_and_missing_callees_fail_their_own_lines() {
    let folder = Folder::new();
    folder.write(
        "a.clif",
        "function %divide(i32, i32) -> i32 {
        block0(v0: i32, v1: i32):
            v2 = udiv v0, v1
            return v2
        }
        ; run: %divide(6, 2) == 4
        ; run: %divide(6, 0) == 0
        ; run it once more
        ; run: %divide(6, 3) == 2
        function %endless() -> i64 {
            fn0 = %endless() -> i64
        block0:
            v0 = call fn0()
            return v0
        }
        ; run
        function %orphan() -> i64 {
            fn1 = colocated %nowhere() -> i64
        block0:
            v0 = call fn1()
            return v0
        }
        ; run
        function %zero() -> i64 {
        block0:
            v0 = iconst.i64 0
            return v0
        }
        ; run",
    );
    let ran = folder.isojit("run -q a.clif");
    ran.ends(1, "1 passed, 5 failed");
    for line in [
        "a.clif:6: FAILED %divide(6, 2) gave 3, expected == 4",
        "a.clif:7: FAILED %divide(6, 0) trapped",
        "a.clif:16: FAILED %endless() trapped with SIGSEGV",
        "a.clif:23: FAILED %orphan() cannot run, as %nowhere is not defined",
    ] {
        assert!(ran.out.contains(line), "{}", ran.out);
    }
}

#[test]
fn an_exception_reaches_its_handler() {
    let folder = Folder::new();
    folder.write(
        "a.clif",
        "set preserve_frame_pointers=true
        function %catch(i32) -> i64 tail {
            sig0 = (i32) tail
            fn0 = %raise sig0
        block0(v0: i32):
            try_call fn0(v0), sig0, block1, [ tag5: block2(exn0, exn1) ]
        block1:
            trap user1
        block2(v1: i64, v2: i64):
            v3 = isub v1, v2
            return v3
        }
        ; run: %catch(5) == 7
        function %raise(i32) tail {
            fn0 = %__cranelift_throw(i64, i64, i64, i32, i64, i64)
        block0(v0: i32):
            v1 = iconst.i64 0
            v2 = get_frame_pointer.i64
            v3 = iconst.i64 7
            call fn0(v1, v2, v1, v0, v3, v1)
            return
        }",
    );
    folder.isojit("run a.clif --events log").ends(0, "1 passed, 0 failed");
    assert!(folder.json_lines("log").iter().any(|line| line["exception_handlers_count"] == 1));
}

#[test]
fn a_bad_file_is_named_with_its_line_and_the_others_still_run() {
    let folder = Folder::new();
    let function = "function %f(i8) -> i8 {\nblock0(v0: i8):\n    return v0\n}\n";
    for (content, line) in [
        (function.replace("return", "retrun").into_bytes(), 3),
        (function.replace("v0", "v4000000000").into_bytes(), 2),
        (folder.read("huge-block-number.clif").into_bytes(), 2),
        (folder.read("run-line-first.clif").into_bytes(), 1),
        (format!("target x86_46\n{function}").into_bytes(), 1),
        (function.replace("}\n", "").into_bytes(), 3),
        (format!("{function}; run: %f(1, 2) == 1").into_bytes(), 5),
        (format!("{function}\n{function}").into_bytes(), 6),
        (format!("set nonsense=1\n{function}").into_bytes(), 1),
        (b"\n\n\xff\xfe".to_vec(), 3),
    ] {
        folder.write("bad.clif", content);
        let ran = folder.isojit("run -q bad.clif geometry.clif");
        ran.ends(2, "2 passed, 0 failed");
        assert!(
            ran.err.starts_with(&format!("isojit: bad.clif:{line}: "))
                && !ran.err.contains("panicked"),
            "{}",
            ran.err
        );
    }
    assert!(folder.isojit("run missing.clif").err.contains("missing.clif: No such file"));
    for usage in [
        "run",
        "run fib.clif --set nonsense=1",
        "run fib.clif --isolates 0",
        "run fib.clif --events fib.clif",
    ] {
        folder.isojit(usage).ends(2, "");
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    let folder = Folder::new();
    let clean = folder.isojit("run fib.clif").out;
    folder.write(
        "fib.clif",
        format!("\u{feff}{}\r\n\r\n", folder.read("fib.clif").replace('\n', "\r\n")),
    );
    assert_eq!(folder.isojit("run fib.clif").out, clean);
}

#[test]
fn what_cannot_be_linked_fails_by_itself() {
    let folder = Folder::new();
    let unlinkable = "function %probe() -> i64 {\nfn0 = %Probestack()\nblock0:
        v0 = func_addr.i64 fn0\nreturn v0\n}\n; run\n";
    folder.write("a.clif", format!("{unlinkable}{}", folder.read("geometry.clif")));
    for tier in ["1", "2", "auto"] {
        let ran = folder.isojit(&format!("run -q --tier {tier} a.clif"));
        ran.ends(1, "2 passed, 1 failed, 1 did not link");
        let line =
            "a.clif:1: %probe did not link: it calls the library function __cranelift_probestack";
        assert!(ran.out.starts_with(line), "{}", ran.out);
    }
}

#[test]
fn probes_unknown_targets_and_patchable_imports_pass() {
    let folder = Folder::new();
    let host = format!("target {}", std::env::consts::ARCH);
    folder.write("a.clif", folder.read("probestack.clif").replace("target x86_64", &host));
    folder.write(
        "b.clif",
        format!(
            "target sparc64\n{host}\nset opt_level=speed\ntarget made_up has_things
            function %f() -> i8 {{\nfn0 = colocated patchable %sched_yield()\nblock0:
            call fn0()\nv0 = iconst.i8 1\nreturn v0\n}}\n; run"
        ),
    );
    for tier in ["1", "2", "auto --recheck"] {
        folder.isojit(&format!("run --tier {tier} a.clif b.clif")).ends(0, "3 passed, 0 failed");
    }
    folder.isojit("compile b.clif").ends(0, "1 compiled, 0 failed");
}

#[test]
fn it_fits_a_limit_on_address_space() {
    for tier in ["2", "auto"] {
        let ran = Folder::new().isojit_under("-v 2097152", &format!("run --tier {tier} fib.clif"));
        ran.ends(0, "3 passed, 0 failed");
    }
}

#[test]
fn a_failed_start_is_printed_once() {
    let folder = Folder::new();
    let failed = folder.isojit_under("-n 12", "run --isolates 2 fib.clif");
    folder.isojit("compile fib.clif --crash-at %fib:panic --diagnostics d");
    for ran in [failed, folder.isojit("replay d/1-_fib -- false")] {
        assert_eq!((ran.status, ran.err.matches("cannot start").count()), (2, 1), "{}", ran.err);
    }
}
