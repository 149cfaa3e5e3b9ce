//! `shrink`, and `replay` with another request.

use crate::Folder;
use isojit::{Client, Isolate, Task};
use std::fmt::Write;

/// A seeded function of loops, branches, calls and memory, with `planted` in its middle. That has the double
/// `v8` to work on, and defines `v9`.
fn large_clif(instructions: usize, planted: &str) -> String {
    const STEPS: usize = 20;
    let (mut random, blocks) = (fastrand::Rng::with_seed(1), instructions / STEPS);
    let mut text =
        "function %large(i64, f64) -> i64 {\nss0 = explicit_slot 8\nfn0 = %other(i64) -> i64\n\
                    block0(v0: i64, v1: f64):\njump block1(v0)\n"
            .to_owned();
    for block in 1..=blocks {
        let first = block * 100;
        writeln!(text, "block{block}(v{first}: i64):").unwrap();
        for value in first + 1..first + STEPS {
            let (last, other) = (value - 1, random.usize(first..value));
            let line = match random
                .choice(["iadd", "imul", "bxor", "isub", "load", "call"])
                .unwrap()
            {
                _ if block == blocks / 2 && value == first + 9 => format!(
                    "iadd v{last}, v0\nv7 = fcvt_from_sint.f64 v{value}\nv8 = fmul v7, v1\n{planted}\nstore v9, v0"
                ),
                "load" => format!("load.i64 v{last}"),
                "call" => format!("call fn0(v{last})"),
                operation => format!("{operation} v{last}, v{other}"),
            };
            writeln!(text, "v{value} = {line}").unwrap();
        }
        let (last, back) = (first + STEPS - 1, random.usize(1..=block));
        writeln!(
            text,
            "v{0} = load.i8 v{last}\nbrif v{0}, block{1}(v{last}), block{back}(v{first})",
            last + 1,
            block + 1
        )
        .unwrap();
    }
    text + &format!("block{}(v2: i64):\nreturn v2\n}}\n", blocks + 1)
}

/// Leaves the bundle of a request that fails in `bundle`.
fn record(folder: &Folder, compiler: &str, request: impl Into<Vec<u8>>) {
    let client = Client::builder(Isolate::command(compiler)).diagnostics(folder.path("made"));
    let client = client.start().unwrap();
    let ticket = client.submit(Task::new("t", request)).unwrap();
    ticket.wait().unwrap_err();
    std::fs::rename(ticket.summary().unwrap().bundle().unwrap(), folder.path("bundle")).unwrap();
}

fn instructions_in(text: &str) -> usize {
    let body = text.lines().skip_while(|line| !line.ends_with(':') && !line.starts_with("define"));
    body.filter(|line| line.starts_with("  ")).count()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_panic_in_2000_instructions_comes_down_to_a_few() {
    let folder = Folder::new();
    folder.write("a.clif", large_clif(2000, "v6 = fcvt_to_sint.i128 v8\nv9 = ireduce.i64 v6"));
    folder.isojit("compile a.clif --diagnostics b").ends(1, "0 compiled, 1 failed");
    let ran = folder.isojit("shrink b/1-_large -o small");
    assert!(ran.out.starts_with("from 2107 instructions to "), "{}{}", ran.out, ran.err);
    let text = folder.read("small/smallest.clif");
    assert!(
        instructions_in(&text) < 6 && text.contains("fcvt_to_sint.i128") && !text.contains("fn0"),
        "{text}"
    );
    folder.isojit("compile small/smallest.clif").ends(1, "0 compiled, 1 failed");
    assert!(folder.read("small/attachment-1-input.clif").len() < text.len() + 100);
    folder.write("saved", format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")));
    for words in ["replay small", "replay b/1-_large --request saved"] {
        assert_eq!(folder.isojit(words).status, 1, "{words}");
    }
    let again = folder.isojit("shrink b/1-_large -o small");
    assert!(again.status == 2 && again.err.contains("is not empty"), "{}", again.err);
}

#[test]
fn invalid_ir_and_a_crash_shrink_too() {
    let folder = Folder::new();
    folder.write("a.clif", large_clif(100, "v9 = iadd.i64 v0, v8"));
    folder.isojit("compile a.clif --diagnostics b").ends(1, "0 compiled, 1 failed");
    folder.isojit("run fib.clif --diagnostics c --crash-at %fib:segv");
    let crashed = std::fs::read_dir(folder.path("c")).unwrap().next().unwrap().unwrap().path();
    for (bundle, output, part) in
        [("b/1-_large", "x", "iadd"), (crashed.to_str().unwrap(), "y", "trap")]
    {
        let ran = folder.isojit(&format!("shrink {bundle} -o {output}"));
        assert!(ran.status == 0 && ran.err.is_empty(), "{}", ran.err);
        let text = folder.read(&format!("{output}/smallest.clif"));
        assert!(instructions_in(&text) < 4 && text.contains(part), "{text}");
        assert_eq!(folder.isojit(&format!("replay {output}")).status, 1);
    }
}

#[test]
fn another_compilers_reducer_has_replay_as_its_test() {
    let (folder, scripted) = (
        Folder::new(),
        isojit_tests::cluster::program_beside(crate::ISOJIT, "isojit-tests", "scripted"),
    );
    let scripted = scripted.to_str().unwrap();
    record(&folder, scripted, "emit a; phase p; emit b; overflow");
    let refused = folder.isojit(&format!("shrink bundle -o small -- {scripted}"));
    assert!(refused.status == 2 && refused.err.contains("replay --request"), "{}", refused.err);
    folder.isojit("replay bundle --save-request r").ends(0, "");
    assert_eq!(folder.read("r"), "emit a; phase p; emit b; overflow");
    // The third has the same signal and phase, in another function.
    for (request, status) in
        [("phase p", 0), ("overflow", 2), ("phase p; abort", 2), ("phase p; overflow", 1)]
    {
        folder.write("r", request);
        let ran = folder.isojit(&format!(
            "replay bundle --request r --diagnostics again{status} -- {scripted}"
        ));
        assert_eq!(ran.status, status, "{request}: {}{}", ran.out, ran.err);
    }
    assert_eq!(folder.isojit(&format!("replay again1/1-t -- {scripted}")).status, 1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_bundle_of_another_patch_release_falls_back_on_its_text() {
    let folder = Folder::new();
    folder.isojit("compile mixed.clif --diagnostics b");
    let (bundle, version) = ("b/3-_wide_convert", isojit_cranelift::codegen::VERSION.as_bytes());
    let path = folder.path(bundle).join("recording.bin");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes.truncate(bytes.len() - 4);
    // The identity, the function and the panic's place all have the version.
    while let Some(at) = bytes.windows(version.len()).position(|it| it == version) {
        bytes[at + version.len() - 1] ^= 1;
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    std::fs::write(path, bytes).unwrap();
    for (words, status) in
        [(format!("replay {bundle}"), 1), (format!("shrink {bundle} -o small"), 0)]
    {
        let ran = folder.isojit(&words);
        assert!(
            ran.status == status && ran.err.contains("its input.clif is compiled instead"),
            "{}{}",
            ran.out,
            ran.err
        );
    }
    for (request, cause) in [("fib.clif", "a request is one function"), ("b", "b: Is a directory")]
    {
        let ran = folder.isojit(&format!("replay small --request {request}"));
        assert!(ran.status == 2 && ran.err.contains(cause), "{}", ran.err);
    }
    std::fs::remove_file(folder.path(bundle).join("attachment-1-input.clif")).unwrap();
    let ran = folder.isojit(&format!("replay {bundle}"));
    assert!(ran.status == 2 && ran.err.contains("has no input.clif"), "{}", ran.err);
}

#[test]
#[ignore = "it needs llvm-reduce, and ISOJIT_LLVM to name isojit-llvm"]
fn llvm_reduce_shrinks_a_module() {
    let (folder, compiler) = (Folder::new(), std::env::var("ISOJIT_LLVM").unwrap());
    let step = |n| {
        match n {
        1000 => "%v1000 = add i64 %v999, 1\ncall void @llvm.write_register.i64(metadata !0, i64 %v1000)\n".into(),
        _ => format!("%v{n} = {} i64 %v{}, %v{}\n", ["add", "mul", "xor"][n % 3], n - 1, n / 2),
    }
    };
    let body: String = (1..2000).map(step).collect();
    folder.write(
        "a.ll",
        format!(
            "define i64 @f(i64 %v0) {{\n{body}ret i64 %v1999\n}}\n\
             declare void @llvm.write_register.i64(metadata, i64)\n!0 = !{{!\"none\"}}\n"
        ),
    );
    folder.run(std::process::Command::new("llvm-as-19").arg("a.ll"));
    let header = br#"{"isojit-llvm":1,"pipeline":"","level":0}"#;
    record(
        &folder,
        &compiler,
        [header, &b"\n"[..], &std::fs::read(folder.path("a.bc")).unwrap()].concat(),
    );
    let missing = folder.isojit(&format!("shrink bundle -o small --reducer none -- {compiler}"));
    assert!(missing.status == 2 && missing.err.contains("cannot run none"), "{}", missing.err);
    let ran = folder.isojit(&format!("shrink bundle -o small -- {compiler}"));
    assert_eq!(ran.status, 0, "{}", ran.err);
    let text = folder.read("small/smallest.ll");
    assert!(
        instructions_in(&text) < 6 && text.contains("call void @llvm.write_register"),
        "{text}"
    );
    assert!(folder.read("small/retry.log").contains("Invalid register"));
    std::os::unix::fs::symlink(compiler, folder.path("isojit-llvm")).unwrap();
    for words in [&["replay", "small"][..], &["replay", "bundle", "--request", "small/smallest.ll"]]
    {
        let ran = folder.run(
            std::process::Command::new(crate::ISOJIT).args(words).env("PATH", folder.path("")),
        );
        assert_eq!(ran.status, 1, "{}{}", ran.out, ran.err);
    }
}
