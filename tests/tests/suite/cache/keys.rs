//! What makes a miss, and what is never kept.

use super::{Folder, is_cached, task};
use crate::suite::{answers, hear_only, process};
use isojit::{
    CacheUse, ClientBuilder, DumpFormat, Fault, Interest, ProfileLayout, ProfileStore, Refusal,
    Task,
};
use isojit_tests::{Rig, text};

#[test]
fn each_part_of_a_task_counts() {
    let folder = Folder::new();
    let tasks = || {
        [
            task("emit a"),
            task("emit b"),
            task("emit a").tier(2),
            Task::new("other", "emit a"),
            Task::new("", "emit a"),
            task("emit a").cache(CacheUse::WithoutName),
            task("emit a").cache_salt("ab"),
            task("emit a").cache_salt("a").cache_salt("b"),
        ]
    };
    for cached in [false, true] {
        let rig = folder.rig();
        assert_eq!(tasks().map(|it| is_cached(&rig, it)), [cached; 8]);
        assert!(is_cached(
            &rig,
            Task::new("any", "emit a").priority(5).cache(CacheUse::WithoutName)
        ));
    }
}

#[test]
fn each_part_of_a_client_counts() {
    let folder = Folder::new();
    for cached in [false, true] {
        let builders = [
            folder.builder(),
            folder.builder().setup("other"),
            folder.builder().message_limit(1 << 20),
            process().cache(folder.cache().build_name("2")),
            process().cache(folder.cache().salt("1")),
        ];
        assert_eq!(builders.map(|it| is_cached(&Rig::start(it), task(""))), [cached; 5]);
    }
}

#[test]
fn each_answer_counts_and_a_key_has_a_few_entries() {
    let folder = Folder::new();
    let replies = [
        Ok(b"a".to_vec()),
        Ok(b"b".to_vec()),
        Err(Refusal::temporary("a")),
        Err(Refusal::permanent("a")),
    ];
    let asking = |reply: &Result<Vec<u8>, Refusal>| {
        let reply = reply.clone();
        task("try-query q").compilable(answers(move |_, _| reply.clone()))
    };
    let mut all_codes = Vec::new();
    for cached in [false, true] {
        let rig = folder.rig();
        all_codes.push(replies.each_ref().map(|reply| {
            let ticket = rig.submit(asking(reply)).unwrap();
            let code = text(&ticket);
            assert_eq!(ticket.summary().unwrap().is_cached(), cached, "{reply:?}");
            code
        }));
    }
    assert_eq!(all_codes[0], all_codes[1]);
    assert_eq!(
        [(); 2].map(|()| is_cached(&folder.rig(), asking(&Ok("fifth".into())))),
        [false, true]
    );
    assert_eq!(folder.files().len(), 4);
}

#[test]
fn queries_are_asked_again_in_order_up_to_the_first_difference() {
    let (folder, script) = (Folder::new(), "query one; query two; query three");
    let rig = folder.rig();
    let asked_with = |second: &'static str| {
        let (asked, sink) = crate::suite::Seen::pair();
        let answer = answers(move |compilation, question| {
            sink.push(format!(
                "{}{}",
                str::from_utf8(question).unwrap(),
                compilation.pid().map_or("?", |_| "")
            ));
            Ok(if question == b"two" { second } else { "-" }.into())
        });
        (text(&rig.submit(task(script).compilable(answer)).unwrap()), asked.take().join(" "))
    };
    assert_eq!(asked_with("a"), ("-a-".into(), "one two three".into()));
    assert_eq!(asked_with("a"), ("-a-".into(), "one? two? three?".into()));
    assert_eq!(asked_with("b"), ("-b-".into(), "one? two? one two three".into()));
}

#[test]
fn some_tasks_are_never_kept() {
    let folder = Folder::new();
    let store = ProfileStore::new(1 << 20).unwrap();
    let profile = store.allocate(&ProfileLayout::new(1)).unwrap();
    let id = profile.id().to_bits();
    let builder = folder.builder().profiles(&store).diagnostics(folder.0.path().join("bundles"));
    let rig = Rig::start(builder.crash_at("faulty", Fault::PermanentBailout, false));
    let lending = || {
        let mut task = task("emit lends");
        task.lend(1);
        task
    };
    let tasks = || {
        [
            task("bailout"),
            task("error"),
            task("abort"),
            task("1:error; emit second"),
            Task::new("faulty", "frontend"),
            task("emit off").cache(CacheUse::Off),
            lending(),
            task("query q").compilable(answers(|compilation, _| {
                Ok(vec![compilation.lend(1).to_bits().min(1) as u8])
            })),
            task(&format!("answers {id} 0 0")),
            task(&format!("ir-size {id} 0")),
        ]
    };
    for _ in 0..2 {
        assert_eq!(tasks().map(|it| is_cached(&rig, it)), [false; 10]);
    }
    drop(rig);
    assert_eq!(folder.files().len(), 0);
}

#[test]
fn a_task_whose_graphs_or_expansions_are_wanted_is_compiled() {
    let folder = Folder::new();
    let dumping = |glob| {
        folder.builder().dump(folder.0.path().join("dumps"), DumpFormat::Salver).dump_filter(glob)
    };
    let expanding =
        folder.builder().listener(hear_only(Interest::default().expansions(), |_, _| {}));
    let builders: [ClientBuilder; 4] =
        [folder.builder(), dumping("t"), dumping("other"), expanding];
    assert_eq!(
        builders.map(|it| is_cached(&Rig::start(it), task(""))),
        [false, false, true, false]
    );
}

#[test]
fn a_file_that_a_job_reads_never_goes_stale_unless_the_user_vouches_for_it() {
    let folder = Folder::new();
    let file = folder.0.path().join("payload");
    let script = format!("read {}", file.display());
    let vouching =
        || Rig::start(process().cache(folder.cache().salt("2").ignore_reads("*/pay?oad")));
    for payload in ["old", "new"] {
        std::fs::write(&file, payload).unwrap();
        assert_eq!([folder.rig().run(&script), folder.rig().run(&script)], [payload; 2]);
        assert_eq!(vouching().run(&script), "old");
    }
}
