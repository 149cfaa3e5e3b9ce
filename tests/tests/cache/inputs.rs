//! Whatever changes around a caching client, it never gets stale code.

use crate::{SCRIPTED, shell};
use isojit_tests::one_task::outcome;
use std::fs;
use std::path::Path;
use std::process::Command;

/// What a compiler's code can depend on. Each has several versions.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    SetVariable,
    ListedVariable,
    InheritedVariable,
    Argument,
    FileInOption,
    FileInVariable,
    FileReadAtStart,
    FileReadInJob,
    FileThatMayBeMissing,
    FolderListing,
    LinkedFolder,
    LibraryLoadedInJob,
    WorkingDirectory,
    RelativeFileElsewhere,
    SandboxPaths,
    OtherProgramsFile,
}

const INPUTS: [Input; 16] = {
    use Input::*;
    [
        SetVariable,
        ListedVariable,
        InheritedVariable,
        Argument,
        FileInOption,
        FileInVariable,
        FileReadAtStart,
        FileReadInJob,
        FileThatMayBeMissing,
        FolderListing,
        LinkedFolder,
        LibraryLoadedInJob,
        WorkingDirectory,
        RelativeFileElsewhere,
        SandboxPaths,
        OtherProgramsFile,
    ]
};

/// Puts one version of an input in place, and gives a host whose code shows it.
fn host(root: &Path, input: Input, version: u8) -> Command {
    let mut host = Command::new(SCRIPTED);
    host.current_dir(root).arg("--runs");
    let file = format!("{}/{input:?}", root.display());
    let write = || fs::write(&file, version.to_string()).unwrap();
    let words: &[&str] = match input {
        Input::SetVariable => &["env V", &format!("variable=V={version}")],
        Input::ListedVariable | Input::InheritedVariable => {
            host.env("V", version.to_string());
            &["try env V", if input == Input::ListedVariable { "inherit=V" } else { "" }]
        }
        Input::Argument => &["args", &format!("argument=-O{version}")],
        Input::FileInOption => {
            write();
            &["remembered", &format!("argument=--remember={file}")]
        }
        Input::FileInVariable => {
            write();
            &["remembered", &format!("variable=SCRIPTED_REMEMBERS={file}")]
        }
        Input::FileReadAtStart => {
            write();
            &["remembered", "setup=!remember FileReadAtStart"]
        }
        Input::FileReadInJob => {
            write();
            &["on-a-thread read FileReadInJob"]
        }
        Input::FileThatMayBeMissing => {
            shell(root, &format!("rm -f {file}; [ {version} = 0 ] || touch {file}"));
            &[&format!("exists {file}")]
        }
        Input::FolderListing => {
            shell(root, &format!("rm -rf {file}; mkdir {file}; touch {file}/{version}"));
            &[&format!("list {file}")]
        }
        Input::LinkedFolder => {
            shell(root, &format!("ln -sfn {version} {file}"));
            &[&format!("read-real {file}/number")]
        }
        Input::LibraryLoadedInJob => {
            shell(root, &format!("cp {version}/library.so {file}"));
            &[&format!("load {file}")]
        }
        Input::WorkingDirectory | Input::RelativeFileElsewhere => {
            host.current_dir(root.join(version.to_string()));
            &[if input == Input::WorkingDirectory { "cwd" } else { "read number" }]
        }
        Input::SandboxPaths => {
            let folder = root.display();
            &[&format!("try read {folder}/0/number"), &format!("readable={folder}/{version}")]
        }
        Input::OtherProgramsFile => {
            write();
            &[&format!("cat {file}")]
        }
    };
    host.args(words);
    host
}

#[test]
fn no_change_of_one_input_gives_a_stale_hit() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    shell(
        root,
        "for n in 0 1 2; do mkdir $n; echo $n >$n/number
         echo \"int version = $n;\" | cc -shared -o $n/library.so -x c -; done",
    );
    let mut random = fastrand::Rng::with_seed(28);
    for name in ["", "name=1"] {
        let mut turns = INPUTS.repeat(3);
        random.shuffle(&mut turns);
        let mut versions = [0; INPUTS.len()];
        for (turn, input) in turns.into_iter().enumerate() {
            let version = &mut versions[input as usize];
            *version = (*version + random.u8(1..3)) % 3;
            let run = |cache: &str| {
                let cache = format!("cache={}/cache-{name}{cache}", root.display());
                outcome(host(root, input, *version).args([name, &cache]))
            };
            let (_, fresh) = run(&format!("-{turn}"));
            assert!(!fresh.starts_with("error"), "{input:?}: {fresh}");
            assert_eq!(run("").1, fresh, "{input:?} {name}");
            let can_be_kept = input != Input::OtherProgramsFile;
            assert_eq!(run(""), (can_be_kept, fresh), "{input:?} {name}");
        }
    }
}

#[test]
fn an_unchanged_copy_in_another_folder_hits_unless_it_finds_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    shell(
        root,
        r#"mkdir a; cp "$0" a/compiler; echo 1 >a/rules; echo a >a/beside
           echo 'int version;' | cc -shared -o a/library.so -x c -; cp -r a b; echo b >b/beside"#,
    );
    let run = |copy: &str, script: &str| {
        let copy = root.join(copy).display().to_string();
        let mut host = Command::new(SCRIPTED);
        host.current_dir(&copy).env("HOSTNAME", &copy).env("PATH", &copy).args(["--runs", script]);
        outcome(host.args([
            format!("cache={}/cache", root.display()),
            format!("program={copy}/compiler"),
            format!("argument=--remember={copy}/rules"),
            format!("variable=LD_PRELOAD={copy}/library.so"),
        ]))
    };
    assert_eq!(
        [run("a", "remembered"), run("b", "remembered")],
        [false, true].map(|it| (it, "1\n".into()))
    );
    assert_eq!(run("a", "read-beside beside"), (false, "a\n".into()));
    assert_eq!(run("b", "read-beside beside"), (false, "b\n".into()));
}

#[test]
fn a_compiler_changes_on_an_image_whose_times_and_inodes_are_fixed() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let image = r#"
        #define _GNU_SOURCE
        #include <string.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int statx(int at, const char *path, int flags, unsigned mask, struct statx *out) {
            if (syscall(SYS_statx, at, path, flags, mask, out)) return -1;
            out->stx_ino = 1;
            out->stx_mtime = out->stx_ctime = (struct statx_timestamp){1};
            return 0;
        }"#;
    fs::write(root.join("image.c"), image).unwrap();
    shell(root, "cc -shared -fPIC -o image.so image.c");
    for (version, is_hit) in [(1, false), (2, false), (1, true)] {
        // Large, so that it counts by its build id. The version lies past what is read of it.
        let source = format!("const char pad[4 << 20] = {{1}}; int version = {version};");
        shell(root, &format!("echo '{source}' | cc -shared -Wl,--build-id -o part.so -x c -"));
        let mut host = Command::new(SCRIPTED);
        host.current_dir(root).env("LD_PRELOAD", root.join("image.so"));
        host.args(["--runs", "load ./part.so", "cache=cache", "variable=LD_PRELOAD=./part.so"]);
        assert_eq!(outcome(&mut host), (is_hit, version.to_string()));
    }
}
