//! The names that a release has promised, in `compat/0.2/names.txt`.

use std::process::Command;

/// The names on the line that begins with `heading`.
pub fn released_names(heading: &str) -> impl Iterator<Item = &'static str> {
    let line = lines().find(|line| line.0 == heading).expect("it is a heading");
    line.1.split(' ')
}

fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../compat/0.2/names.txt").lines().filter_map(|line| line.split_once(": "))
}

/// Holds the help of each of a program's commands to its released flags.
pub fn has_released_flags(program: &str, name: &str) {
    let commands = lines().filter_map(|(heading, _)| heading.strip_prefix(name)?.strip_prefix(' '));
    let commands: Vec<_> = commands.collect();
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
