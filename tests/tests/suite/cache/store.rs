//! The folder, and what goes wrong with it.

use super::{Folder, is_cached, task};
use crate::suite::process;
use isojit::{ErrorKind, Shutdown};
use isojit_tests::Rig;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn it_is_made_for_its_owner_and_refused_if_others_can_write_it() {
    let folder = Folder::new();
    folder.rig().run("");
    let modes = [&folder.path(), &folder.files()[0]]
        .map(|it| fs::metadata(it).unwrap().permissions().mode() & 0o777);
    // SAFETY: it only reads a number.
    let is_root = unsafe { libc::geteuid() } == 0;
    assert_eq!(modes, if is_root { [0o711, 0o644] } else { [0o700, 0o600] });
    for mode in [0o720, 0o1777] {
        set_mode(&folder.path(), mode);
        let error = folder.builder().start().unwrap_err();
        assert!(error.to_string().contains("others can write it"), "{error}");
    }
    let tiny = process().cache(folder.cache().size(1000)).start().unwrap_err();
    assert_eq!(tiny.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_bad_entry_is_a_miss_that_is_counted_logged_once_and_replaced() {
    let edit = |path: &Path, change: fn(&mut Vec<u8>)| {
        let mut bytes = fs::read(path).unwrap();
        change(&mut bytes);
        fs::write(path, bytes).unwrap();
    };
    let moved = |path: &Path| {
        let elsewhere = path.parent().unwrap().with_file_name(path.file_name().unwrap());
        fs::rename(path, &elsewhere).map(|()| elsewhere).unwrap()
    };
    type Damage<'a> = &'a dyn Fn(&Path);
    let damages: [(&str, Damage); 7] = [
        ("length is wrong", &|path| edit(path, |it| _ = it.pop())),
        ("cut short", &|path| edit(path, Vec::clear)),
        ("code's checksum", &|path| edit(path, |it| *it.last_mut().unwrap() ^= 1)),
        ("format version 9", &|path| edit(path, |it| it[12] = 9)),
        ("others can write it", &|path| set_mode(path, 0o666)),
        ("symbolic links", &|path| symlink(moved(path), path).unwrap()),
        ("cut short", &|path| {
            moved(path);
            assert!(
                std::process::Command::new("mkfifo")
                    .arg("-m600")
                    .arg(path)
                    .status()
                    .unwrap()
                    .success()
            );
        }),
    ];
    for (cause, damage) in damages {
        let (folder, scripts) = (Folder::new(), ["emit a", "emit b"]);
        scripts.iter().for_each(|it| drop(folder.rig().run(it)));
        folder.files().iter().for_each(|path| damage(path));
        let rig = folder.rig();
        assert_eq!(scripts.map(|it| rig.run(it)), ["a", "b"]);
        assert_eq!((rig.stats().cache_errors, rig.stats().cache_misses), (2, 2), "{cause}");
        assert!(matches!(&rig.log()[..], [only] if only.contains(cause)), "{:?}", rig.log());
        drop(rig);
        let rig = folder.rig();
        assert_eq!(
            (scripts.map(|it| rig.run(it)), rig.stats().cache_hits),
            (["a".into(), "b".into()], 2)
        );
    }
}

#[test]
fn a_folder_that_vanishes_is_made_again_and_one_that_cannot_be_is_reported() {
    let folder = Folder::new();
    let rig = folder.rig();
    fs::remove_dir(folder.path()).unwrap();
    rig.run("emit a");
    rig.flush_cache();
    assert_eq!((folder.files().len(), rig.stats().cache_errors), (1, 0));
    fs::remove_dir_all(folder.path()).unwrap();
    fs::write(folder.path(), "in the way").unwrap();
    assert_eq!([rig.run("emit a"), rig.run("emit b")], ["a", "b"]);
    rig.shutdown(Shutdown::Cancel).unwrap();
    assert!(rig.stats().cache_errors >= 2 && rig.log().len() == 1);
}

#[test]
fn the_least_recently_used_go_and_other_files_stay() {
    const SIZE: u64 = 64 << 10;
    let folder = Folder::new();
    let start = || Rig::start(process().cache(folder.cache().size(SIZE)));
    let cached = |rig: &Rig, number: u32| is_cached(rig, task(&format!("emit {number}")));
    let rig = start();
    (0..10).for_each(|number| assert!(!cached(&rig, number)));
    drop(rig);
    let foreign =
        ["notes.txt", &format!("{}.0.bak", "a".repeat(64))].map(|name| folder.path().join(name));
    foreign.iter().for_each(|path| fs::write(path, vec![0; 100_000]).unwrap());
    let abandoned = folder.path().join(format!("{}.0.{}.part", "a".repeat(64), "0".repeat(16)));
    fs::write(&abandoned, "").unwrap();
    for path in folder.files() {
        File::open(path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    }
    let rig = start();
    assert!(cached(&rig, 3));
    (10..23).for_each(|number| assert!(!cached(&rig, number)));
    assert!(!is_cached(&rig, task("emit-many 40000")));
    isojit_tests::eventually(|| {
        rig.log().first().is_some_and(|warning| warning.contains("over half of its size"))
    });
    drop(rig);
    assert_eq!(folder.cache().usage().unwrap().bytes, SIZE / 8 * 7);
    let rig = start();
    assert!(cached(&rig, 3) && cached(&rig, 10) && !cached(&rig, 4) && !abandoned.exists());
    drop(rig);
    assert_eq!(
        (folder.cache().clear().unwrap().entries, folder.files().len()),
        (14, foreign.len())
    );
}
