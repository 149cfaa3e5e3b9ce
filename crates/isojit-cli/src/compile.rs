//! `isojit compile`.

use crate::options::Options;
use crate::session::Session;
use crate::{Trouble, Verdict, console};
use isojit_cranelift::Target;

pub fn compile(options: &Options) -> Result<Verdict, Trouble> {
    if options.tier == crate::options::Tier::Auto {
        return Err("--tier auto needs code that runs: use `isojit run`".into());
    }
    let session = Session::start(options)?;
    let (mut compiled, mut failed) = (0, 0);
    let verdict = session.for_each_file(false, |file, isas| {
        let targets: Vec<_> = isas.iter().map(|isa| Target::new(&**isa)).collect();
        let mut submitted = Vec::new();
        for function in &file.functions {
            let submit = |target: &Target| {
                session
                    .client
                    .submit(target.task(&function.name, &function.ir))
                    .map_err(isojit::Error::from)
            };
            submitted.push(targets.iter().map(submit).collect::<Vec<_>>());
        }
        let mut verdict = Verdict::Well;
        for (function, tickets) in file.functions.iter().zip(submitted) {
            let errors: Vec<_> = tickets
                .into_iter()
                .filter_map(|ticket| ticket.and_then(|ticket| ticket.wait()).err())
                .collect();
            if let Some(error) = errors.first() {
                console::say(&format!(
                    "{}:{}: {} did not compile: {error}",
                    file.name, function.line, function.name
                ));
                (failed, verdict) = (failed + 1, Verdict::Failed);
            } else {
                compiled += 1;
            }
        }
        Ok(verdict)
    });
    Ok(verdict.max(session.finish(&format!("{compiled} compiled, {failed} failed"))?))
}
