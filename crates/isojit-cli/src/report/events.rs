//! Reading event logs, and making attempts of their events.

use super::dumps::Dump;
use super::inputs::Input;
use super::model::{Attempt, Compilation, Event, Object, Report};
use serde::de::Error;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// Returns the files that are dumps instead.
pub fn read_logs<'a>(files: &'a [Input], report: &mut Report) -> Result<Vec<Dump<'a>>, String> {
    let mut dumps = Vec::new();
    for file in files {
        let note = file.each_line(|text| {
            let line: Object = serde_json::from_slice(text)?;
            if line.contains_key("@event") {
                let ecid = line.get("@ecid").and_then(Value::as_str).map(str::to_owned);
                dumps.push(Dump { file, ecid });
                return Ok(false);
            }
            add_event(line, report).map(|()| true).map_err(Error::custom)
        })?;
        report.notes.extend(note);
    }
    let began =
        report.compilations.iter().flat_map(|it| &it.events).map(|it| it.1).min().unwrap_or(0);
    report.began = began / 1_000_000;
    let mut numbers = HashMap::new();
    for compilation in &mut report.compilations {
        put_in_order(&mut compilation.events);
        compilation.events.iter_mut().for_each(|event| event.1 -= began);
        make_attempts(compilation, |name| {
            *numbers.entry(name).or_insert_with_key(|name: &String| {
                report.passes.push(name.clone());
                report.passes.len() - 1
            })
        });
    }
    Ok(dumps)
}

/// Events and keys that this version does not know are kept, and shown as they are.
fn add_event(mut line: Object, report: &mut Report) -> Result<(), &'static str> {
    line.get("event").ok_or("this is neither an event log nor a Salver dump")?;
    let [event, id, name, tier, time, ecid, attempt, host, pid] =
        ["event", "id", "name", "tier", "time_ns", "ecid", "attempt", "host", "host_pid"]
            .map(|key| line.remove(key).unwrap_or_default());
    let (Some(event), Some(id), Some(time)) = (event.as_str(), id.as_u64(), time.as_u64()) else {
        let is_known = isojit::EventKind::ALL.iter().any(|kind| event == kind.name());
        return if is_known {
            Err("an event needs whole numbers for id and time_ns")
        } else {
            Ok(())
        };
    };
    let place =
        report.place(ecid.as_str().unwrap_or_default(), id, name.as_str().unwrap_or_default());
    let compilation = &mut report.compilations[place];
    compilation.tier = tier.as_u64();
    compilation.events.push(Event(event.into(), time, line, attempt.as_u64().unwrap_or(1)));
    if let Some((host, pid)) = host.as_str().zip(pid.as_u64()) {
        report.clients[compilation.client].host = Some((host.into(), pid));
    }
    Ok(())
}

/// Logs may overlap, and their parts may be given in any order. Clocks can be set, so times do not tell.
fn put_in_order(events: &mut Vec<Event>) {
    let step = |Event(name, _, keys, attempt): &Event| match name.as_str() {
        "queued" => (*attempt, 0),
        "started" | "retry" => (*attempt, 1),
        "tier_finished" => (*attempt, if is_front_end(keys) { 2 } else { 3 }),
        "success" | "failure" | "dequeued" => (*attempt, 5),
        _ => (*attempt, 4),
    };
    let mut seen = HashSet::new();
    events.retain(|event| seen.insert((step(event), event.0.clone(), event.1)));
    events.sort_by_key(step);
}

fn is_front_end(keys: &Object) -> bool {
    keys.get("stage").is_some_and(|stage| stage == "frontend")
}

fn make_attempts(compilation: &mut Compilation, mut number_of: impl FnMut(String) -> usize) {
    for Event(event, time, keys, _) in &mut compilation.events {
        let phases = keys.remove("phases").and_then(|it| serde_json::from_value(it).ok());
        let number = |key| keys.get(key).and_then(Value::as_u64);
        let text = |key| keys.get(key).and_then(Value::as_str).map(str::to_owned);
        if matches!(event.as_str(), "started" | "retry") {
            let (isolate, pid, via) = (number("isolate"), number("pid"), text("via"));
            let (start, outcome) = (*time, "unfinished".into());
            compilation.attempts.push(Attempt {
                isolate,
                pid,
                via,
                start,
                outcome,
                ..Attempt::default()
            });
        }
        let Some(attempt) = compilation.attempts.last_mut() else { continue };
        attempt.end = attempt.end.max(*time);
        attempt.dump = number("dump_ns").unwrap_or(attempt.dump).min(attempt.end - attempt.start);
        let since_front_end = attempt.time().saturating_sub(attempt.front);
        match event.as_str() {
            "tier_finished" if is_front_end(keys) => attempt.front = attempt.time(),
            "tier_finished" => attempt.back = since_front_end,
            "success" => attempt.outcome = "success".into(),
            "failure" => attempt.outcome = text("kind").unwrap_or("error".into()),
            _ => {}
        }
        if keys.get("cached").is_some_and(|cached| cached == true) {
            attempt.via = Some("cache".into());
        }
        let phases: Vec<(String, u64, u64)> = phases.unwrap_or_default();
        attempt
            .passes
            .extend(phases.into_iter().map(|(name, time, runs)| (number_of(name), time, runs)));
    }
}
