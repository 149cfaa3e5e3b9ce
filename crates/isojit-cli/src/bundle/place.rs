//! Where a compiler crashed, by its native backtrace.

/// Frames that every abort goes through.
const LIBRARIES: [&str; 4] = ["libc.so", "libc-", "libstdc++", "libgcc_s"];
const PREFIXES: [&str; 6] = ["std::", "<std::", "core::", "alloc::", "__rust", "rust_"];

pub struct Place {
    /// The compiler's own, from the innermost outwards.
    functions: Vec<String>,
    /// The backtrace was cut, as after a stack overflow.
    is_deep: bool,
}

impl Place {
    /// Reads the first backtrace in `text`. Frames are `  N: FUNCTION (FILE+ADDRESS)`.
    pub fn first_in(text: &str) -> Self {
        let is_heading = |line: &&str| line.ends_with("Its native backtrace:");
        let mut lines =
            text.lines().skip_while(|line| !is_heading(line)).skip(1).map(str::trim).peekable();
        let is_frame =
            |line: &&str| line.split_once(": ").is_some_and(|it| it.0.parse::<u32>().is_ok());
        let functions = std::iter::from_fn(|| lines.next_if(is_frame))
            .filter_map(|frame| frame.split_once(": ")?.1.rsplit_once(" ("))
            .filter(|(_, file)| !LIBRARIES.iter().any(|it| file.starts_with(it)))
            .filter(|(name, _)| *name != "?" && !PREFIXES.iter().any(|it| name.starts_with(it)))
            .map(|(name, _)| name.to_owned())
            .collect();
        Self { functions, is_deep: lines.next() == Some("...") }
    }

    /// Its innermost function, if both places are known and differ. A stack overflows anywhere in a recursion.
    pub fn apart_from(&self, other: &Self) -> Option<&str> {
        let recur_alike = || {
            self.is_deep
                && other.is_deep
                && self.functions.last().is_some_and(|it| other.functions.contains(it))
        };
        let own = self.functions.first()?;
        (own != other.functions.first()? && !recur_alike()).then_some(own)
    }
}

#[test]
fn places_differ_by_the_compilers_innermost_function() {
    let place = |frames: &[&str], end: &str| {
        let lines: String = frames.iter().map(|frame| format!("  12: {frame}+0x10)\r\n")).collect();
        Place::first_in(&format!(
            "1: said (x)\nisojit: it. Its native backtrace:\r\n{lines}{end}\n3: later (x)"
        ))
    };
    let [f, g, h] = ["f(void (*)()) (cc", "g (cc", "h (cc"];
    let abort = place(&["abort (libc.so.6", "? (cc", "std::process::abort (cc", f, g], "");
    assert_eq!(abort.functions, ["f(void (*)())", "g"]);
    assert_eq!(place(&[f, h], "").apart_from(&abort), None);
    assert_eq!(place(&[g, f], "").apart_from(&abort), Some("g"));
    assert_eq!(place(&[], "").apart_from(&abort), None);
    let overflow = place(&[f, g, f, g], "   ...");
    assert_eq!(place(&[h, g, f], "   ...").apart_from(&overflow), None);
    assert_eq!(place(&[h, h], "   ...").apart_from(&overflow), Some("h"));
}
