//! Profiles as a compiler in another process reads them, and the expansion tree.

use crate::suite::{Seen, hear_only, process};
use isojit::{
    Event, EventKind, FailureKind, Interest, Profile, ProfileLayout, ProfileStore, RecordKind,
    Replay, TreeStyle,
};
use isojit_tests::{Rig, failure};
use std::sync::atomic::Ordering;

fn start() -> (Rig, ProfileStore) {
    let store = ProfileStore::new(1 << 20).unwrap();
    (Rig::start(process().profiles(&store)), store)
}

fn with_record(store: &ProfileStore, kind: RecordKind) -> Profile {
    store.allocate(ProfileLayout::new(10).rows(2, 2).record(4, kind)).unwrap()
}

/// Every answer at a position: count, branch, switch, types, methods, null, exception.
fn read(rig: &Rig, profile: &Profile, position: u32, forced: bool) -> String {
    rig.run(&format!("answers {} {position} {}", profile.id().to_bits(), u8::from(forced)))
}

#[test]
fn every_cell_of_the_table() {
    let (rig, store) = start();
    let types = "[(8, 0.5), (7, 0.25)]+0.25";
    for (kind, untouched, counted) in [
        (RecordKind::Bit, "- - - - - false false", "- - - - - true true".to_owned()),
        (RecordKind::Counter, "0 - - - - false false", "4 - - - - true true".into()),
        (RecordKind::Jump, "0 0.0 - - - - false", "4 1.0 - - - - true".into()),
        (RecordKind::Branch, "0 - - - - - false", "4 0.25 - - - - true".into()),
        (RecordKind::Switch(2), "0 - - - - - false", "4 - [0.25, 0.25, 0.5] - - - true".into()),
        (RecordKind::TypeCheck, "- - - - - false false", format!("- - - {types} - true true")),
        (
            RecordKind::Call,
            "0 - - - - false false",
            format!("4 - - {types} [(2, 0.5), (1, 0.5)]+0.0 true true"),
        ),
    ] {
        let profile = with_record(&store, kind);
        assert_eq!(read(&rig, &profile, 4, true), untouched, "{kind:?}");
        let record = profile.record(4).unwrap();
        for (turn, type_id) in (0..4).zip([7, 8, 8, 9]) {
            record.count();
            record.count_branch(turn == 0);
            record.count_case(turn);
            record.count_type(type_id);
            record.count_method(2 - u64::from(turn) % 2);
        }
        record.see_null();
        profile.see_exception(4);
        assert_eq!(read(&rig, &profile, 4, true), counted, "{kind:?}");
        let flags: Vec<_> = counted.rsplit(' ').take(2).collect();
        assert_eq!(
            read(&rig, &profile, 4, false),
            format!("- - - - - {} {}", flags[1], flags[0]),
            "immature {kind:?}"
        );
        assert_eq!(read(&rig, &profile, 5, true), "- - - - - - false");
    }
}

#[test]
fn counts_saturate_and_rows_of_one_id_merge() {
    let (rig, store) = start();
    let (branch, check) =
        (with_record(&store, RecordKind::Branch), with_record(&store, RecordKind::TypeCheck));
    branch
        .record(4)
        .unwrap()
        .counters()
        .iter()
        .for_each(|counter| counter.store(u64::MAX, Ordering::Relaxed));
    branch.record(4).unwrap().count_branch(true);
    assert_eq!(read(&rig, &branch, 4, true), format!("{} 0.5 - - - - false", u64::MAX));
    check
        .record(4)
        .unwrap()
        .counters()
        .iter()
        .zip([4, 7, 1, 7, 3])
        .for_each(|(word, value)| word.store(value, Ordering::Relaxed));
    assert!(read(&rig, &check, 4, true).contains("[(7, 0.5)]+0.5"));
}

#[test]
fn a_full_extra_area_makes_other_exceptions_unknown() {
    let (rig, store) = start();
    let profile = store.allocate(ProfileLayout::new(10).extra_exceptions(2)).unwrap();
    for (thrown, elsewhere) in [(0, "false"), (0, "false"), (1, "-"), (2, "-")] {
        profile.see_exception(thrown);
        assert!(
            read(&rig, &profile, 0, false).ends_with(" true")
                && read(&rig, &profile, 2, false).ends_with(elsewhere)
        );
    }
    let view = store.view(profile.id()).unwrap();
    assert_eq!(
        (view.exception_seen(9), view.exception_seen(1), view.unknown_exceptions()),
        (None, Some(true), 1)
    );
}

#[test]
fn maturity_follows_the_rule() {
    let (rig, store) = start();
    let profile = with_record(&store, RecordKind::Counter);
    for (calls, turns, mature) in [
        (999, 0, false),
        (1000, 0, true),
        (120, 2879, false),
        (120, 2880, true),
        (119, 7999, false),
        (0, 8000, true),
    ] {
        profile
            .counters()
            .iter()
            .zip([calls, turns])
            .for_each(|(word, value)| word.store(value, Ordering::Relaxed));
        assert_eq!(read(&rig, &profile, 4, false).starts_with('0'), mature, "{calls} and {turns}");
    }
}

#[test]
fn lookups_agree_in_any_order_and_slot() {
    let (store, mut layout, mut random) =
        (ProfileStore::new(1 << 20).unwrap(), ProfileLayout::new(0), fastrand::Rng::with_seed(3));
    (0..300)
        .filter(|n| n % 3 != 0)
        .for_each(|n| _ = layout.record((n / 2, n as u8 % 2), RecordKind::Bit));
    let profile = store.allocate(&layout).unwrap();
    let view = store.view(profile.id()).unwrap();
    for n in (0..310).chain((0..3000).map(|_| random.u32(..310))) {
        assert_eq!(view.null_seen((n / 2, n as u8 % 2)).is_some(), n < 300 && n % 3 != 0);
    }
}

#[test]
fn an_isolate_that_writes_to_a_profile_crashes_and_leaves_it_intact() {
    let (rig, store) = start();
    let profile = with_record(&store, RecordKind::Counter);
    profile.record(4).unwrap().count();
    // A remote one has no store to write to.
    let failed = failure(&rig.go("write-profiles"));
    assert_eq!(failed.reason().contains("SIGSEGV"), !crate::suite::IS_REMOTE, "{failed}");
    assert_eq!(read(&rig, &profile, 4, true), "1 - - - - false false");
}

#[test]
fn a_million_profiles_share_one_mapping_and_freed_space_is_reused() {
    let store = ProfileStore::with_reasons(40 * 1_000_000 + 4096, &[]).unwrap();
    let mut layout = ProfileLayout::new(0);
    layout.extra_exceptions(0);
    let profiles: Vec<_> = (0..1_000_000).map(|_| store.allocate(&layout).unwrap()).collect();
    let full = store.allocate(&layout).err().unwrap();
    assert_eq!(format!("{full:?}"), "TooLarge: the profile store is full");
    let freed = profiles[0].id();
    drop(profiles);
    let (first, _large) = (
        store.allocate(&layout).unwrap(),
        store.allocate(layout.record(0, RecordKind::Switch(4_000_000))).unwrap(),
    );
    assert_eq!(first.id().to_bits() as u32, freed.to_bits() as u32);
    let rig = Rig::start(process().profiles(&store));
    assert_eq!(
        failure(&rig.go(&format!("answers {} 0 0", freed.to_bits()))).kind(),
        FailureKind::Bailout
    );
}

#[test]
fn ir_sizes_outlive_the_isolate_and_have_one_kind() {
    let (rig, store) = start();
    let profile = with_record(&store, RecordKind::Bit);
    let id = profile.id().to_bits();
    assert_eq!(
        rig.run(&format!("ir-size {id} 1; note-ir-size {id} 1 50; note-ir-size {id} 2 9; replace")),
        "Nonetruefalse"
    );
    assert_eq!(rig.run(&format!("ir-size {id} 1; ir-size {id} 2")), "Some(50)None");
}

#[test]
fn a_recording_has_the_profiles_as_they_were_read() {
    let (folder, store) = (tempfile::tempdir().unwrap(), ProfileStore::new(1 << 20).unwrap());
    let (rig, profile) = (
        Rig::start(process().profiles(&store).diagnostics(folder.path())),
        with_record(&store, RecordKind::Counter),
    );
    profile.record(4).unwrap().count();
    let first = failure(&rig.go(&format!(
        "answers {0} 4 1; ir-size {0} 1; expand; error-with-code",
        profile.id().to_bits()
    )));
    drop((rig, profile, store));
    let bundle = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    assert_eq!(
        Replay::open(&bundle).unwrap().run(process()).unwrap().to_string(),
        format!("the same failure: {first}")
    );
    assert!(
        std::fs::read_to_string(bundle.join("expansion.txt")).unwrap().contains("AddNode.execute")
    );
}

#[test]
fn the_expansion_tree_is_lazy_survives_a_crash_and_prints_in_each_style() {
    let rig = Rig::start(process());
    assert_eq!(rig.run("expand; emit-supplied"), "0");
    let (seen, sink) = Seen::pair();
    let listener =
        hear_only(Interest::only(&[EventKind::Failure]).expansions(), move |_, event| {
            let Event::Failure { expansion: Some(tree), .. } = event else { return };
            let plain = TreeStyle::default();
            [plain, plain.sources(true), plain.constant_receivers_only(true)]
                .into_iter()
                .for_each(|style| sink.push(tree.print("fib", style)));
        });
    failure(&rig.submit(isojit::Task::new("t", "expand; segv").listener(listener)).unwrap());
    let trees = [
        " CallTarget.call\n   RootNode<FibRoot>.execute\n     AddNode.execute\n     fib\n",
        " CallTarget.call(Call.java:7)\n  (Call.java:9) RootNode<FibRoot>.execute(Root.java)\n    (Root.java) AddNode.execute(Unknown Source)\n    (Root.java) fib(Unknown Source)\n",
        " RootNode<FibRoot>.execute\n   AddNode.execute\n",
    ];
    assert_eq!(seen.take(), trees.map(|tree| format!("Expansion tree for fib:\n{tree}")));
}
