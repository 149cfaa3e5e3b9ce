//! The build that a client finds by itself.

use crate::{SCRIPTED, shell};
use isojit::{Cache, Client, ErrorKind, Isolate};
use isojit_tests::{Rig, Scripted, text};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        shell(
            place.0.path(),
            "echo 'int version = 1;' | cc -shared -Wl,--build-id -o one.so -x c - && cp one.so two.so && echo >>two.so",
        );
        place
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn cache(&self) -> Cache {
        Cache::new(self.file("cache"))
    }

    fn start(&self, isolate: &Isolate) -> Rig {
        Rig::start(Client::builder(isolate.clone()).cache(self.cache()))
    }

    /// Two fresh clients: the first must miss, and the second hit.
    #[track_caller]
    fn misses_once(&self, isolate: &Isolate) {
        for hits in [0, 1] {
            let rig = self.start(isolate);
            assert_eq!(
                (rig.run("emit a"), rig.stats().cache_hits, rig.log()),
                ("a".into(), hits, vec![])
            );
        }
    }
}

/// Changes a byte of the note that has the build id, and keeps the size and the time.
fn patch_in_place(path: &Path) {
    let (file, time) =
        (File::options().write(true).open(path).unwrap(), fs::metadata(path).unwrap().modified());
    let id = fs::read(path).unwrap().windows(4).position(|it| it == b"GNU\0").unwrap() + 4;
    file.write_all_at(b"new", id as u64).unwrap();
    file.set_modified(time.unwrap()).unwrap();
}

#[test]
fn the_compilers_file_counts() {
    let place = Place::new();
    shell(place.0.path(), r#"cp "$0" compiler"#);
    let isolate = Isolate::command(place.file("compiler"));
    place.misses_once(&isolate);
    shell(
        place.0.path(),
        "touch -r compiler then; echo | dd of=compiler bs=1 seek=$(($(grep -abom1 GNU compiler | head -1 | cut -d: -f1) + 4)) count=1 conv=notrunc status=none; touch -r then compiler",
    );
    place.misses_once(&isolate);
    shell(place.0.path(), "cp compiler new && echo >>new && touch -r then new && mv new compiler");
    place.misses_once(&isolate);
}

#[test]
fn a_library_counts_and_so_does_the_link_to_it() {
    let place = Place::new();
    symlink("one.so", place.file("current.so")).unwrap();
    let isolate = Isolate::command(SCRIPTED).env("LD_PRELOAD", place.file("current.so"));
    place.misses_once(&isolate);
    patch_in_place(&place.file("one.so"));
    place.misses_once(&isolate);
    shell(place.0.path(), "ln -sf two.so current.so");
    place.misses_once(&isolate);
}

#[test]
fn the_command_counts_and_a_file_that_it_names() {
    let (place, isolate) = (Place::new(), Isolate::command(SCRIPTED));
    place.misses_once(&isolate);
    place.misses_once(&isolate.clone().arg("-O2"));
    place.misses_once(&isolate.clone().env("LEVEL", "2"));
    let with_file = isolate.arg("one.so").current_dir(place.0.path());
    place.misses_once(&with_file);
    patch_in_place(&place.file("one.so"));
    place.misses_once(&with_file);
}

#[test]
fn an_upgrade_under_a_running_client_adds_nothing_to_the_old_build() {
    let place = Place::new();
    let rig = place.start(&Isolate::command(SCRIPTED).env("LD_PRELOAD", place.file("one.so")));
    shell(place.0.path(), "mv two.so one.so");
    assert_eq!(rig.run("emit a"), "a");
    rig.flush_cache();
    assert!(rig.log()[0].contains("one.so\" has changed"), "{:?}", rig.log());
    assert_eq!(place.cache().usage().unwrap().entries, 0);
}

#[test]
fn a_library_that_the_compiler_opens_counts_whether_it_is_named_or_not() {
    for is_named in [false, true] {
        let place = Place::new();
        let plug_in = place.file("one.so");
        let is_cached = || {
            let cache = if is_named { place.cache().depends_on(&plug_in) } else { place.cache() };
            let setup = format!("!load {}", plug_in.display());
            let rig =
                Rig::start(Client::builder(Isolate::command(SCRIPTED)).setup(setup).cache(cache));
            let ticket = rig.go("emit a");
            text(&ticket) == "a" && ticket.summary().unwrap().is_cached()
        };
        assert_eq!([is_cached(), is_cached()], [false, true]);
        patch_in_place(&plug_in);
        assert!(!is_cached());
    }
}

#[test]
fn the_compiler_under_a_wrapper_counts() {
    let place = Place::new();
    shell(place.0.path(), r#"cp "$0" compiler"#);
    let isolate = Isolate::command("env")
        .arg("compiler")
        .env("PATH", format!("{}:/usr/bin", place.0.path().display()));
    place.misses_once(&isolate);
    patch_in_place(&place.file("compiler"));
    place.misses_once(&isolate);
}

#[test]
fn a_client_that_cannot_know_the_build_says_what_to_set() {
    let place = Place::new();
    shell(place.0.path(), r#"printf '#!/bin/sh\nexec %s\n' "$0" >script && chmod +x script"#);
    let pool = || Isolate::pool(place.file("pool"));
    let isolates = [
        pool(),
        pool().fall_back_to(Isolate::command(SCRIPTED)),
        Isolate::thread(Scripted::from_setup),
        Isolate::command(place.file("script")),
    ];
    for isolate in isolates {
        let error = Client::builder(isolate).cache(place.cache()).start().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().ends_with("Name the compiler's build"), "{error}");
    }
}

#[test]
fn a_file_that_an_option_names_may_change_under_a_running_client() {
    let place = Place::new();
    let rules = place.file("rules");
    fs::write(&rules, "old").unwrap();
    let rig = place.start(&Isolate::command(SCRIPTED).arg(format!("--rules={}", rules.display())));
    let script = format!("read {}", rules.display());
    assert_eq!(
        (rig.run(&script), rig.run(&script), rig.stats().cache_hits),
        ("old".into(), "old".into(), 1)
    );
    fs::write(&rules, "new").unwrap();
    assert_eq!(rig.run(&script), "new");
}
