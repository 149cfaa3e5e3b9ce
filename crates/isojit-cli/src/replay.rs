//! `isojit replay`.

use crate::console::{self, AboveProgress, Messages};
use crate::options::ReplayOptions;
use crate::{Trouble, Verdict, session};
use isojit::{Client, Compilation, Event, Isolate, Replay, Replayed, TraceListener};
use std::sync::Arc;

pub fn replay(options: &ReplayOptions) -> Result<Verdict, Trouble> {
    let replay = Replay::open(&options.bundle)?;
    let isolate = match options.command.split_first() {
        Some((program, arguments)) => {
            arguments.iter().fold(Isolate::command(program), Isolate::arg)
        }
        None => session::isolate(options.isolate),
    };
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
    let builder = Client::builder(isolate).log(move |_, message| sink.take(message));
    let replayed = replay.run(
        options
            .dumps
            .apply(builder)
            .listener(TraceListener::new(AboveProgress))
            .listener(show_trace),
    )?;
    messages.release();
    if matches!(replayed, Replayed::OtherFailure(_)) {
        console::complain(&format!("the bundle is from the compiler {:?}", replay.identity()));
    }
    console::say(&replayed.to_string());
    Ok(match replayed {
        Replayed::Success { .. } => Verdict::Well,
        Replayed::SameFailure(_) => Verdict::Failed,
        _ => Verdict::BadInput,
    })
}
