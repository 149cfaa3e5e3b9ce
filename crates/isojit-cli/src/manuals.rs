//! Manual pages and shell completions, for those who install the program.

use clap_complete::Shell;
use std::io;
use std::path::Path;

/// Writes them if the command line is `--write-manuals FOLDER`, where the folder is like `/usr/share`.
///
/// That is no option of `Cli`, since completions would offer even a hidden one.
pub fn write_if_asked<Cli: clap::CommandFactory>() -> Option<io::Result<()>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match &arguments[..] {
        [flag, share] if flag == "--write-manuals" => Some(write(Cli::command(), share.as_ref())),
        _ => None,
    }
}

fn write(mut command: clap::Command, share: &Path) -> io::Result<()> {
    let folder = |name| {
        let path = share.join(name);
        std::fs::create_dir_all(&path).map(|()| path)
    };
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    let program = command.get_name().to_owned();
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/vendor-completions"),
    ] {
        clap_complete::generate_to(shell, &mut command, &program, folder(name)?)?;
    }
    Ok(())
}
