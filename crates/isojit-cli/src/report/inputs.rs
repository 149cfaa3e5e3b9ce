//! Finding and reading a report's inputs.

use super::model::{Object, Report};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const LOG: &str = "retry.log";
const LONGEST_LOG: u64 = 256 << 10;

/// Returns the files that it read.
pub fn read_all(
    inputs: &[PathBuf],
    report: &mut Report,
    only_logged: bool,
) -> Result<Vec<PathBuf>, String> {
    let (mut files, mut bundles) = (Vec::new(), Vec::new());
    inputs.iter().try_for_each(|input| gather(input, true, &mut files, &mut bundles))?;
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())));
    // Logs come first, so that graphs know which compilations failed.
    let mut dumps = Vec::new();
    for file in &files {
        let mut is_dump = false;
        let note = each_line(file, |line| {
            is_dump = line.contains_key("@event");
            if !is_dump {
                line.get("event").ok_or("this is neither an event log nor a Salver dump")?;
                report.add_event(line)?;
            }
            Ok(!is_dump)
        })?;
        if is_dump { dumps.push(file) } else { report.notes.extend(note) }
    }
    let mut owners = HashMap::new();
    for file in dumps {
        owners.extend(file.parent().zip(read_dump(file, report, only_logged)?));
    }
    for bundle in &bundles {
        read_bundle(bundle, owners.get(bundle.as_path()).copied(), report, only_logged)?;
    }
    Ok(files)
}

fn named(path: &Path, error: impl std::fmt::Display) -> String {
    format!("{}: {error}", path.display())
}

/// A folder is a bundle, or holds logs, dumps and bundles.
fn gather(
    path: &Path,
    is_named: bool,
    files: &mut Vec<PathBuf>,
    bundles: &mut Vec<PathBuf>,
) -> Result<(), String> {
    let has_extension = |wanted: &[&str]| {
        path.extension().is_some_and(|its| wanted.iter().any(|wanted| its == *wanted))
    };
    let is_bundle = path.join(LOG).is_file();
    if is_named && has_extension(&["bgv"]) {
        return Err(named(path, "a report reads Salver dumps, not BGV: use --dump-format salver"));
    } else if path.is_dir() && (is_named || is_bundle) {
        bundles.extend(is_bundle.then(|| path.to_owned()));
        let entries = std::fs::read_dir(path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>, _>>()
        });
        let is_ours = |entry: &&PathBuf| {
            !entry
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"attachment-"))
        };
        entries
            .map_err(|error| named(path, error))?
            .iter()
            .filter(is_ours)
            .try_for_each(|entry| gather(entry, false, files, bundles))?;
    } else if is_named || has_extension(&["json", "jsonl"]) {
        files.push(path.to_owned());
    }
    Ok(())
}

/// Gives each line to `take` for as long as that is true. Returns a warning if the last is cut off.
fn each_line(
    path: &Path,
    mut take: impl FnMut(Object) -> Result<bool, &'static str>,
) -> Result<Option<String>, String> {
    let (mut input, mut line) =
        (BufReader::new(File::open(path).map_err(|error| named(path, error))?), Vec::new());
    for number in 1.. {
        line.clear();
        if input.read_until(b'\n', &mut line).map_err(|error| named(path, error))? == 0 {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let at = |what: &dyn std::fmt::Display| format!("{}:{number}: {what}", path.display());
        match serde_json::from_slice(text) {
            _ if text.is_empty() => {}
            Ok(object) => {
                if !take(object).map_err(|error| at(&error))? {
                    break;
                }
            }
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => {
                return Ok(Some(at(&"the file is cut off, and is read up to the line before")));
            }
            Err(error) => return Err(at(&format_args!("not a JSON object on one line ({error})"))),
        }
    }
    Ok(None)
}

/// Returns the last compilation that it had a graph of.
fn read_dump(path: &Path, report: &mut Report, only_logged: bool) -> Result<Option<usize>, String> {
    let (mut ecid, mut scopes, mut last) =
        (String::new(), HashMap::<Vec<u64>, String>::new(), None);
    let note = each_line(path, |line| {
        let line = Value::Object(line);
        let steps: Vec<u64> = line["@id"]["path"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_u64)
            .collect();
        match (line["@event"].as_str(), steps.first()) {
            (Some(":begin"), _) => ecid = line["@ecid"].as_str().unwrap_or_default().into(),
            (Some("method"), _) => {
                _ = scopes.insert(steps, line["@data"]["name"].as_str().unwrap_or_default().into())
            }
            (Some("graph"), Some(&id)) if !only_logged || report.find(&ecid, id).is_some() => {
                let names: Vec<_> = (1..steps.len())
                    .map(|depth| scopes.get(&steps[..depth]).map_or("?", String::as_str))
                    .collect();
                let place = *last.insert(report.place(&ecid, id, names.first().unwrap_or(&"?")));
                let compilation = &mut report.compilations[place];
                let failed = compilation.events.iter().any(|event| event.0 == "failure");
                compilation.graphs.push(report.graphs.take(
                    names.join(" › "),
                    &line["@data"],
                    failed,
                ));
            }
            _ => {}
        }
        Ok(true)
    })?;
    report.notes.extend(note);
    Ok(last)
}

fn read_bundle(
    path: &Path,
    owner: Option<usize>,
    report: &mut Report,
    only_logged: bool,
) -> Result<(), String> {
    let mut bytes = Vec::new();
    File::open(path.join(LOG))
        .and_then(|file| file.take(LONGEST_LOG).read_to_end(&mut bytes))
        .map_err(|error| named(path, error))?;
    if bytes.len() as u64 == LONGEST_LOG {
        report.notes.push(named(path, "only the first 256 KiB of retry.log are shown"));
    }
    let log = String::from_utf8_lossy(&bytes).into_owned();
    // Its first line is `Task ID (tier N): "NAME"`.
    let (head, quoted) =
        log.lines().next().and_then(|line| line.split_once("): ")).unwrap_or_default();
    let numbers: Vec<u64> = head.split(' ').filter_map(|word| word.parse().ok()).collect();
    let (id, tier) = (numbers.first().copied().unwrap_or(0), numbers.get(1).copied());
    let logged = || {
        let mut places = report.clients.iter().filter_map(|ecid| report.find(ecid, id));
        places.find(|&place| {
            format!("{:?}", report.compilations[place].name) == quoted
                && report.compilations[place].bundle.is_none()
        })
    };
    let place = match owner.or_else(logged) {
        Some(place) => place,
        None if only_logged => return Ok(()),
        None => report.place(&path.display().to_string(), id, quoted.trim_matches('"')),
    };
    let compilation = &mut report.compilations[place];
    (compilation.tier, compilation.bundle) =
        (compilation.tier.or(tier), Some((path.display().to_string(), log)));
    Ok(())
}
