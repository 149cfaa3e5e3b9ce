//! `--tier auto`.

use crate::Folder;

#[test]
fn hot_functions_reach_tier_2_and_inline() {
    let folder = Folder::new();
    let ran = folder.isojit("run --tier auto --trace-expansion --events log primes.clif fib.clif");
    ran.ends(0, "7 passed, 0 failed");
    assert!(
        ran.out.contains("Expansion tree for %is_prime:\n %is_prime\n   %divides\n"),
        "{}",
        ran.out
    );
    let log = folder.json_lines("log");
    let tiers = |name: &str| {
        log.iter()
            .filter(|line| line["event"] == "success" && line["name"] == name)
            .map(|line| line["tier"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!((tiers("%fib"), tiers("%fib_loop")), (vec![1, 2], vec![1]));
    assert!(log.iter().any(|line| line["expansion"][1]["name"] == "%fib"));
    folder.isojit("run --tier auto --tier-up-after 1 --recheck --trace-expansion=source geometry.clif fib.clif").ends(0, "5 passed, 0 failed");
    folder.isojit("compile --tier auto fib.clif").ends(2, "");
}

#[test]
fn counts_are_exact_and_are_what_the_compiler_reads() {
    let folder = Folder::new();
    let flags = "--tier auto --tier-up-after 99999999999 --print-profile --recheck";
    folder.write("a.clif", folder.read("fib.clif").replace("; run: %fib(35) == 9227465", ""));
    let ran = folder.isojit(&format!("run -q a.clif {flags}"));
    ran.ends(0, "2 passed, 0 failed");
    // fib(10) makes 177 calls, of which 89 are leaves; the loop turns 90 times.
    assert!(ran.out.contains("%fib: 177 entries, 0 back edges\nexecutionCount@2: 177\nbranchProbability@2: 0.502825\n"), "{}", ran.out);
    assert!(ran.out.contains(
        "%fib_loop: 1 entries, 90 back edges\nexecutionCount@3: 91\nbranchProbability@3: 0.989011\n"
    ));
    let ran = folder.isojit(&format!("run -q a.clif {flags} --dump d --dump-filter %fib_loop"));
    // To the compiler, an exit taken 1 time in 91 is not cold, and 1 in 1,001 is.
    let cold = |folder: &Folder, dumps| {
        isojit_tests::decode::salver(isojit_tests::open_dump(&folder.path(dumps), "json")).any(
            |graph| {
                graph.title == "after inline"
                    && graph.nodes.iter().any(|node| node.2.contains_key("cold"))
            },
        )
    };
    assert!(ran.status == 0 && !cold(&folder, "d"));
    folder.write("a.clif", folder.read("a.clif").replace("%fib_loop(90) ==", "%fib_loop(1000) !="));
    folder.isojit(&format!("run -q a.clif {flags} --dump e --dump-filter %fib_loop"));
    assert!(cold(&folder, "e"));
}

#[test]
fn inlining_keeps_regions_frames_and_source_locations() {
    let folder = Folder::new();
    let files = "region-in-callee.clif region-in-caller.clif regions-numbered-apart.clif \
        frame-grows.clif source-locations.clif";
    let ran =
        folder.isojit(&format!("run --tier auto --recheck --trace-expansion --events log {files}"));
    ran.ends(0, "5 passed, 0 failed");
    assert_eq!(ran.out.matches("\n   %set\n").count(), 2, "{}", ran.out);
    let log = folder.json_lines("log");
    let figure = |name: &str, key: &str| {
        let last = log.iter().rfind(|line| line["event"] == "success" && line["name"] == name);
        last.unwrap()[key].as_u64().unwrap()
    };
    assert!(figure("%rec", "total_frame_size") <= 16 + 64);
    assert!(figure("%caller", "marks_count") >= 8);
}
