//! 16 hosts share one small folder while they are killed, and its entries are cut, flipped and swapped.

use crate::SCRIPTED;
use isojit::Cache;
use isojit_tests::PATIENCE;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};

const HOSTS: usize = 16;
const SIZE: u64 = 256 << 10;

struct Host(Child);

impl Host {
    fn start(folder: &Path, seed: u64, lines: Sender<String>) -> Self {
        let mut command = Command::new(SCRIPTED);
        command.arg("--caches").arg(folder).args([SIZE, seed].map(|it| it.to_string()));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| lines.send(it))
        });
        Self(child)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let had_ended = self.0.try_wait().unwrap();
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        assert!(had_ended.is_none() || std::thread::panicking(), "a host has ended by itself");
    }
}

/// Any step may find its file evicted.
fn damage(folder: &Path, random: &mut fastrand::Rng) -> Option<()> {
    let files: Vec<PathBuf> = fs::read_dir(folder).ok()?.flatten().map(|it| it.path()).collect();
    let (path, other) = (random.choice(&files)?, random.choice(&files)?);
    let file = File::options().read(true).write(true).open(path).ok()?;
    let offset = random.u64(..file.metadata().ok()?.len().max(1));
    match random.u8(..4) {
        0 => file.set_len(offset).ok(),
        1 => {
            let mut byte = [0];
            file.read_exact_at(&mut byte, offset).ok()?;
            file.write_all_at(&[byte[0] ^ 1 << random.u8(..8)], offset).ok()
        }
        2 => file.write_all_at(&fs::read(other).ok()?, 0).ok(),
        _ => {
            let aside = folder.with_file_name("aside");
            [(path, &aside), (other, path), (&aside, other)]
                .iter()
                .try_for_each(|(a, b)| fs::rename(a, b))
                .ok()
        }
    }
}

#[test]
fn no_wrong_byte_comes_back() {
    let (scratch, mut random, (sender, lines)) =
        (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1), mpsc::channel());
    let folder = scratch.path().join("cache");
    let mut hosts: Vec<_> =
        (0..HOSTS).map(|_| Host::start(&folder, random.u64(..), sender.clone())).collect();
    let [mut hits, mut misses, mut errors, mut kills] = [0; 4];
    while hits < 5000 || misses < 5000 || errors < 200 || kills < 100 {
        // The work is bounded, and not the time, which depends on the machine.
        assert!(hits + misses + errors < 200_000, "{hits} hits, {misses} misses, {errors} errors");
        match lines.recv_timeout(PATIENCE).unwrap().as_str() {
            "hit" => hits += 1,
            "miss" => misses += 1,
            "error" => errors += 1,
            line => panic!("{line}"),
        }
        match random.u8(..100) {
            0 => {
                kills += 1;
                let new = Host::start(&folder, random.u64(..), sender.clone());
                hosts[random.usize(..HOSTS)] = new;
            }
            1..=10 => _ = damage(&folder, &mut random),
            _ => {}
        }
    }
    drop((hosts, sender));
    assert!(lines.iter().all(|line| ["hit", "miss", "error"].contains(&line.as_str())));
    // Each host may have been killed between a write and the eviction that it called for.
    let usage = Cache::new(&folder).usage().unwrap();
    assert!(usage.bytes <= SIZE + HOSTS as u64 * (SIZE / 16 + (16 << 10)), "{usage:?}");
}
