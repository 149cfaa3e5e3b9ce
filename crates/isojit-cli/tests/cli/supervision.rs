//! Limits and injected faults.

use crate::Folder;

#[test]
fn each_fault_costs_one_function() {
    let folder = Folder::new();
    for (flags, failure) in [
        ("bailout --isolate thread", "bailout: injected"),
        ("permanent-bailout", "permanent bailout"),
        ("panic --isolate thread", "error: the compiler panicked"),
        ("segv:once", "crashed: the isolate was killed by SIGSEGV"),
        ("abort", "SIGABRT"),
        ("exit", "exited with status 1"),
        ("hang --deadline 2s", "timed_out"),
        ("oom --memory-limit 128MiB", "out_of_memory"),
    ] {
        let ran = folder.isojit(&format!("run -q fib.clif --crash-at %fib:{flags}"));
        ran.ends(1, "1 passed, 2 failed, 1 did not compile");
        assert!(ran.out.contains(failure), "{}", ran.out);
    }
}

#[test]
fn a_name_may_hold_a_colon_or_be_everything() {
    let folder = Folder::new();
    folder.write(
        "a.clif",
        "function u0:3() {\nblock0:\nreturn\n}\nfunction u0:4() {\nblock0:\nreturn\n}",
    );
    folder
        .isojit("compile a.clif --crash-at u0:3:segv --deadline off")
        .ends(1, "1 compiled, 1 failed");
    folder.isojit("compile a.clif --crash-at *:abort").ends(1, "0 compiled, 2 failed");
}

#[test]
fn what_cannot_be_enforced_is_bad_usage() {
    for (flags, cause) in [
        ("--isolate thread --deadline 1s", "cannot enforce a deadline"),
        ("--isolate thread --crash-at *:segv", "cannot survive"),
        ("--crash-at *:oom", "needs a memory limit"),
        ("--crash-at *:melt", "permanent-bailout"),
        ("--isolate thread --cpu-limit 1s", "cannot enforce a limit on CPU time"),
        ("--isolate thread --sandbox required", "cannot be confined"),
        ("--sandbox maybe", "best-effort"),
        ("--memory-limit lots", "--memory-limit"),
    ] {
        let ran = Folder::new().isojit(&format!("compile fib.clif {flags}"));
        assert!(ran.status == 2 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn cranelift_works_in_the_sandbox_with_profiles_backtraces_and_bundles() {
    let folder = Folder::new();
    let run = "run -q fib.clif --sandbox required --tier auto --recheck --isolates 2";
    folder.isojit(run).ends(0, "3 passed, 0 failed");
    folder
        .isojit("compile fib.clif --sandbox required --crash-at %fib:panic --diagnostics bundles")
        .ends(1, "1 compiled, 1 failed");
    let bundle = folder.path("bundles").read_dir().unwrap().next().unwrap().unwrap().path();
    let notes = std::fs::read_to_string(bundle.join("retry.log")).unwrap();
    assert!(notes.contains("run_job") && notes.contains("The retry failed"), "{notes}");
}

#[test]
fn the_cpu_limit_ends_a_long_compilation() {
    let folder = Folder::new();
    let body: String = (1..200_000).map(|n| format!("v{n} = imul v{}, v0\n", n - 1)).collect();
    folder.write(
        "slow.clif",
        format!("function %slow(i64) -> i64 {{\nblock0(v0: i64):\n{body}return v199999\n}}"),
    );
    let ran = folder.isojit("compile slow.clif --cpu-limit 10ms");
    ran.ends(1, "0 compiled, 1 failed");
    assert!(ran.out.contains("the limit of 10ms of CPU time passed"), "{}", ran.out);
}

#[test]
fn a_pool_serves_cranelift() {
    let folder = Folder::new();
    let missing = folder.isojit("run fib.clif --pool pool");
    assert!(
        missing.status == 2 && missing.err.contains("cannot use the pool at"),
        "{}",
        missing.err
    );
    let cranelift = isojit::Isolate::command(env!("CARGO_BIN_EXE_isojit"));
    let pool = isojit_pool::Pool::builder(folder.path("pool"), cranelift).start().unwrap();
    for command in ["run fib.clif --tier auto", "compile fib.clif", "run mixed.clif"] {
        let (own, pooled) =
            (folder.isojit(command), folder.isojit(&format!("{command} --pool pool")));
        pooled.ends(own.status, own.out.lines().last().unwrap());
    }
    assert!(pool.status().unwrap().leases >= 3);
}
