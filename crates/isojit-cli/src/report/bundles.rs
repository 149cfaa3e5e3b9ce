//! Giving each bundle to the compilation that left it.

use super::dumps::Dump;
use super::inputs::{BUNDLE_LOG, named};
use super::model::Report;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LONGEST_LOG: u64 = 256 << 10;

pub fn read_all(
    folders: &[PathBuf],
    dumps: &[Dump<'_>],
    report: &mut Report,
) -> Result<(), String> {
    let clients: HashMap<_, _> =
        dumps.iter().filter_map(|dump| dump.file.path.parent().zip(dump.ecid.as_deref())).collect();
    // Of bundles that cannot be told apart, a log most likely belongs with the newest.
    let mut folders = Vec::from_iter(folders);
    folders.sort_by_cached_key(|it| {
        Reverse(it.join(BUNDLE_LOG).metadata().and_then(|it| it.modified()).ok())
    });
    folders.into_iter().try_for_each(|folder| read(folder, clients.get(&**folder).copied(), report))
}

/// `dumps_client` is the one that its dumps name.
fn read(folder: &Path, dumps_client: Option<&str>, report: &mut Report) -> Result<(), String> {
    let mut bytes = Vec::new();
    File::open(folder.join(BUNDLE_LOG))
        .and_then(|file| file.take(LONGEST_LOG).read_to_end(&mut bytes))
        .map_err(|error| named(folder, error))?;
    let log = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // It begins with `Task ID (tier N): "NAME"` and, since 0.2, `Client: ECID`.
    let mut lines = log.lines().filter(|line| !line.is_empty());
    let (head, quoted) = lines.next().and_then(|line| line.split_once("): ")).unwrap_or_default();
    let numbers: Vec<u64> = head.split(' ').filter_map(|word| word.parse().ok()).collect();
    let (id, tier) = (numbers.first().copied().unwrap_or(0), numbers.get(1).copied());
    let client = lines.next().and_then(|line| line.strip_prefix("Client: ")).or(dumps_client);
    let logged = match client {
        Some(ecid) => report.find(ecid, id),
        None => with_the_same_failure(report, id, quoted, &log),
    };
    let path = folder.display().to_string();
    let place = match logged {
        Some(place) => place,
        None if report.only_logged => return Ok(()),
        None => report.place(client.unwrap_or(&path), id, quoted.trim_matches('"')),
    };
    if bytes.len() as u64 == LONGEST_LOG {
        report.notes.push(named(folder, "only the first 256 KiB of retry.log are shown"));
    }
    let compilation = &mut report.compilations[place];
    compilation.tier = compilation.tier.or(tier);
    compilation.bundle.get_or_insert((path, log));
    Ok(())
}

/// For a bundle of 0.1 that has no dumps, and so names no client.
fn with_the_same_failure(report: &Report, id: u64, quoted: &str, log: &str) -> Option<usize> {
    let old_clients = report.clients.iter().filter(|client| client.host.is_none());
    old_clients.filter_map(|client| report.find(&client.ecid, id)).find(|&place| {
        let compilation = &report.compilations[place];
        let text = |key| compilation.failure()?.get(key)?.as_str();
        let is_logged = |(kind, reason)| log.contains(&format!("First attempt: {kind}: {reason}"));
        compilation.bundle.is_none()
            && format!("{:?}", compilation.name) == quoted
            && text("kind").zip(text("reason")).is_some_and(is_logged)
    })
}
