//! Whatever passes for a profile's snapshot answers every question, with probabilities that are ones.
#![no_main]

use isojit_profile::{CodeKind, Snapshot};

libfuzzer_sys::fuzz_target!(|case: (Vec<(u8, u8)>, &[u8])| {
    let (sites, bytes) = case;
    let Some(view) = Snapshot::decode(bytes) else { return };
    let _ = (view.to_string(), view.code_size(), view.invocations(), view.back_edges());
    for (position, slot) in sites {
        let site = (u32::from(position), slot);
        let _ = (view.execution_count(site), view.null_seen(site), view.exception_seen(site));
        let _ = view.deoptimisations(position.into(), CodeKind::Both);
        let rows = [view.types(site), view.methods(site)].into_iter().flatten().map(|rows| {
            rows.entries.iter().map(|entry| entry.1).chain([rows.not_recorded]).collect()
        });
        for shares in rows.chain(view.switch_probabilities(site)) {
            assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9, "{shares:?}");
        }
        assert!(view.branch_probability(site).is_none_or(|taken| (0.0..=1.0).contains(&taken)));
    }
});
