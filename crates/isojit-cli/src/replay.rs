//! `isojit replay`.

use crate::bundle::Bundle;
use crate::console::{self, AboveProgress, Messages};
use crate::options::{ReplayOptions, not_an_input};
use crate::{Trouble, Verdict};
use isojit::{Compilation, Event, Replayed, TraceListener};
use std::sync::Arc;

pub fn replay(options: &ReplayOptions) -> Result<Verdict, Trouble> {
    let mut bundle = Bundle::open(&options.bundle, &options.command)?;
    if let Some(path) = &options.save_request {
        let path = not_an_input(path, &[options.bundle.join("recording.bin")])?;
        std::fs::write(path, bundle.replay.request())
            .map_err(|error| format!("{}: {error}", path.display()))?;
        return Ok(Verdict::Well);
    }
    match &options.request {
        Some(path) => bundle.read_request(path)?,
        None => bundle.fall_back_on_text()?,
    }
    options.diagnostics.iter().for_each(|folder| bundle.replay.set_diagnostics(folder));
    let show_trace = |_: &Compilation<'_>, event: &Event<'_>| {
        if let Event::Failure { trace: Some(trace), .. } = event
            && let Ok(text) = trace.text()
            && !text.is_empty()
        {
            console::complain(&format!("its trace:\n{}", text.trim_end()));
        }
    };
    let messages = Arc::new(Messages::default());
    let sink = messages.clone();
    let builder = bundle.builder(options.isolate).log(move |_, message| sink.take(message));
    let builder = options.dumps.apply(builder).listener(TraceListener::new(AboveProgress));
    let ending = bundle.run(builder.listener(show_trace))?;
    messages.release();
    if matches!(ending.replayed, Replayed::OtherFailure(_)) {
        console::complain(&format!(
            "the bundle is from the compiler {:?}",
            bundle.replay.identity()
        ));
    }
    console::say(&ending.to_string());
    Ok(match ending.replayed {
        Replayed::Success { .. } => Verdict::Well,
        _ if ending.is_same() => Verdict::Failed,
        _ => Verdict::BadInput,
    })
}
