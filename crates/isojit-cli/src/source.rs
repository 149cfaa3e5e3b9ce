//! Reading a CLIF file. Whatever is wrong with it is reported with its name and line.

use cranelift_reader::{
    Comment, IsaSpec, ParseError, ParseOptions, RunCommand, TestFile, parse_run_command, parse_test,
};
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::isa::{self, CallConv};
use isojit_cranelift::native;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::path::Path;

/// The reader makes every entity up to the highest number that it meets, so a typo could take
/// gigabytes. Cranelift cannot number values past this anyway.
const HIGHEST_ENTITY: u64 = (1 << 24) - 2;

pub struct SourceFile {
    pub name: String,
    pub isas: IsaSpec,
    pub functions: Vec<SourceFunction>,
}

pub struct SourceFunction {
    /// As it is written: `%fib`, `u0:3`.
    pub name: String,
    pub line: usize,
    pub ir: Function,
    pub checks: Vec<Check>,
}

/// A `; run` or `; print` line.
pub struct Check {
    pub line: usize,
    pub command: RunCommand,
}

/// A line, and what is wrong with it.
type Flaw = (usize, String);

impl SourceFile {
    pub fn read(path: &Path, with_checks: bool) -> Result<Self, String> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| format!("{name}: {error}"))?;
        let (isas, functions) =
            parse(&bytes, with_checks).map_err(|(line, flaw)| format!("{name}:{line}: {flaw}"))?;
        Ok(Self { name, isas, functions })
    }
}

pub fn parse(bytes: &[u8], with_checks: bool) -> Result<(IsaSpec, Vec<SourceFunction>), Flaw> {
    let text = str::from_utf8(bytes).map_err(|error| {
        (
            bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count(),
            "the file is not UTF-8 text".to_owned(),
        )
    })?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let text = &without_unknown_targets(&text);
    check_numbers(text)?;
    let line_ends: Vec<usize> = text
        .split_inclusive('\n')
        .scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        })
        .collect();
    let Some(parsed) = contained(|| parse_file(text)) else {
        // The reader does not say where it panics, but it does so on every start of the file
        // that includes the line.
        let sound =
            line_ends.partition_point(|&end| contained(|| parse_file(&text[..end])).is_some());
        return Err((sound + 1, "Cranelift cannot read this line".into()));
    };
    let file = parsed.map_err(|error| {
        (error.location.line_number.clamp(1, line_ends.len().max(1)), error.message)
    })?;
    let line_of = |comment: &Comment<'_>| {
        let offset = comment.text.as_ptr().addr() - text.as_ptr().addr();
        line_ends.partition_point(|&end| end <= offset) + 1
    };
    if let Some(early) = file.preamble_comments.iter().find(|it| with_checks && is_check(it.text)) {
        let flaw = "this line checks the function above it, and there is none: move it below";
        return Err((line_of(early), flaw.into()));
    }
    let mut functions = Vec::new();
    for (ir, details) in file.functions {
        let mut checks = Vec::new();
        for comment in
            details.comments.iter().filter(|comment| with_checks && is_check(comment.text))
        {
            let line = line_of(comment);
            let command = contained(|| {
                parse_run_command(comment.text.trim_start_matches([';', ' ', '\t']), &ir.signature)
            })
            .ok_or((line, "Cranelift cannot read this line".into()))?
            .map_err(|error| (line, error.message))?;
            checks.extend(command.map(|command| Check { line, command }));
        }
        functions.push(SourceFunction {
            name: ir.name.to_string(),
            line: details.location.line_number,
            ir,
            checks,
        });
    }
    Ok((file.isa_spec, functions))
}

/// The reader stops at a target that it does not know. If another one is for this machine, such lines
/// become blank, as do the `set` lines that only they follow.
fn without_unknown_targets(text: &str) -> String {
    let mut lines: Vec<&str> = text.split('\n').collect();
    let begins = |line: &str, word| line.split_whitespace().next() == Some(word);
    let header = lines.iter().position(|line| begins(line, "function")).unwrap_or(lines.len());
    let host = native::builder().ok().map(|host| host.triple().architecture);
    let (mut known_follows, mut unknown_follows, mut one_fits) = (false, false, false);
    for line in lines[..header].iter_mut().rev() {
        if let Some(name) = line.split_whitespace().nth(1).filter(|_| begins(line, "target")) {
            match name.parse().ok().and_then(|triple| isa::lookup(triple).ok()) {
                Some(known) => {
                    known_follows = true;
                    one_fits |= Some(known.triple().architecture) == host;
                }
                None => (*line, unknown_follows) = ("", true),
            }
        } else if begins(line, "set") && unknown_follows && !known_follows {
            *line = "";
        }
    }
    if one_fits { lines.join("\n") } else { text.to_owned() }
}

/// Prose that happens to begin with "run" is not one.
fn is_check(comment: &str) -> bool {
    let words = comment.trim_start_matches([';', ' ', '\t']);
    let rest = words.strip_prefix("run").or(words.strip_prefix("print")).map(str::trim);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '%', ';']))
}

fn parse_file(text: &str) -> Result<TestFile<'_>, ParseError> {
    parse_test(
        text,
        ParseOptions { default_calling_convention: CallConv::SystemV, ..ParseOptions::default() },
    )
}

fn check_numbers(text: &str) -> Result<(), Flaw> {
    for (index, line) in text.lines().enumerate() {
        let code = line.split([';', '"']).next().unwrap_or_default();
        for word in code
            .split(|c: char| !(c.is_ascii_alphanumeric() || c == '%' || c == '_'))
            .filter(|word| word.len() > 8)
        {
            let (kind, number) =
                word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
            let is_entity =
                ["v", "block", "ss", "dss", "dt", "gv", "sig", "fn", "region"].contains(&kind);
            if is_entity && number.parse().is_ok_and(|number: u64| number > HIGHEST_ENTITY) {
                return Err((
                    index + 1,
                    format!("{word} is numbered past the limit of {HIGHEST_ENTITY}"),
                ));
            }
        }
    }
    Ok(())
}

/// `None` if Cranelift panics, as its reader does on some malformed input.
pub fn contained<T>(read: impl FnOnce() -> T) -> Option<T> {
    let hook = take_hook();
    set_hook(Box::new(|_| {}));
    let result = catch_unwind(AssertUnwindSafe(read));
    set_hook(hook);
    result.ok()
}
