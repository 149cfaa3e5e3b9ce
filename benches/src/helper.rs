//! This program again, in a role that talks in lines and ends with its standard input.

use crate::Outcome;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// It is killed when this is dropped.
pub struct Helper {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Helper {
    pub fn start(arguments: &[&dyn AsRef<OsStr>]) -> Outcome<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { output: BufReader::new(child.stdout.take().ok_or("it has no output")?), child })
    }

    pub fn tell(&mut self) -> Outcome<()> {
        Ok(self.child.stdin.as_ref().ok_or("it has no input")?.write_all(b"\n")?)
    }

    pub fn hear(&mut self) -> Outcome<String> {
        let mut line = String::new();
        match self.output.read_line(&mut line)? {
            0 => Err("a helper has ended".into()),
            _ => Ok(line.trim_end().into()),
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // Either fails only if it has been reaped.
        let _ = (self.child.kill(), self.child.wait());
    }
}
