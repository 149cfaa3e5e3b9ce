//! The names that releases have promised, in each one's `names.txt`.

use std::collections::BTreeSet;
use std::process::Command;

const LISTS: [&str; 2] =
    [include_str!("../compat/0.2/names.txt"), include_str!("../compat/0.3/names.txt")];

/// The names on the lines that begin with `heading`.
pub fn released_names(heading: &str) -> impl Iterator<Item = &'static str> {
    let names: Vec<_> =
        lines().filter(|line| line.0 == heading).flat_map(|line| line.1.split(' ')).collect();
    assert!(!names.is_empty(), "{heading} is no heading");
    names.into_iter()
}

fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    LISTS.into_iter().flat_map(str::lines).filter_map(|line| line.split_once(": "))
}

/// Holds the help of each of a program's commands to its released flags.
pub fn has_released_flags(program: &str, name: &str) {
    let commands = lines().filter_map(|(heading, _)| heading.strip_prefix(name)?.strip_prefix(' '));
    let commands: BTreeSet<_> = commands.collect();
    assert!(!commands.is_empty());
    for command in commands {
        let help = Command::new(program).args([command, "--help"]).output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        for flag in released_names(&format!("{name} {command}")) {
            assert!(
                help.split([' ', '\n', '[', ',']).any(|word| word == flag),
                "{command} lacks {flag}"
            );
        }
    }
}
