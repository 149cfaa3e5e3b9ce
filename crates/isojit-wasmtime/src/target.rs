//! The machine that a module is for. A request names it in a custom section at the module's end, so it is
//! still a module.

use std::sync::LazyLock;

/// The section's name, with its length.
const NAME: &[u8] = b"\x0disojit-target";

/// Cranelift's flags for those of the features that this CPU has.
macro_rules! detected {
    ($detect:ident: $($feature:tt $flag:literal),*) => {
        [$((std::arch::$detect!($feature), $flag)),*].into_iter().filter_map(|(has, flag)| has.then_some(flag))
    };
}

/// This machine's triple and flags, with spaces between them.
pub static OWN: LazyLock<String> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    let flags = detected!(is_x86_feature_detected:
        "cmpxchg16b" "has_cmpxchg16b", "sse3" "has_sse3", "ssse3" "has_ssse3", "sse4.1" "has_sse41",
        "sse4.2" "has_sse42", "popcnt" "has_popcnt", "avx" "has_avx", "avx2" "has_avx2", "fma" "has_fma",
        "avxvnni" "has_avx_vnni", "bmi1" "has_bmi1", "bmi2" "has_bmi2", "avx512bitalg" "has_avx512bitalg",
        "avx512dq" "has_avx512dq", "avx512f" "has_avx512f", "avx512vl" "has_avx512vl",
        "avx512vbmi" "has_avx512vbmi", "avx512vnni" "has_avx512vnni", "lzcnt" "has_lzcnt");
    #[cfg(target_arch = "aarch64")]
    let flags = detected!(is_aarch64_feature_detected:
        "lse" "has_lse", "paca" "has_pauth", "fp16" "has_fp16", "dotprod" "has_dotprod", "i8mm" "has_i8mm");
    flags.fold(format!("{}-unknown-linux-gnu", std::env::consts::ARCH), |text, flag| {
        text + " " + flag
    })
});

/// Adds this machine to a module. The hash of the engine's settings follows on a line of its own, so that a
/// cache's key covers it.
pub fn append(module: &mut Vec<u8>, settings: u64) {
    let content = [NAME, format!("{}\n{settings:016x}", *OWN).as_bytes()].concat();
    // A task that was rejected comes back with it.
    if module.ends_with(&content) {
        return;
    }
    // The section's id, and its size in two bytes of LEB128.
    let size = content.len();
    let section = [&[0, size as u8 | 0x80, (size >> 7) as u8], &content[..]].concat();
    module.reserve_exact(section.len());
    module.extend(section);
}

/// Splits a request into its module and the machine that it names.
#[cfg(feature = "compiler")]
pub fn split(request: &[u8]) -> Option<(&[u8], &str)> {
    let from_end = request.windows(NAME.len()).rev().take(1 << 14).position(|it| it == NAME)?;
    let (before, text) = request.split_at(request.len() - from_end);
    let (module, &[id, low, high]) = before[..before.len() - NAME.len()].split_last_chunk()?;
    let size = usize::from(low & 0x7f) | usize::from(high) << 7;
    (id == 0 && size == NAME.len() + text.len())
        .then_some((module, str::from_utf8(text).ok()?.lines().next()?))
}
