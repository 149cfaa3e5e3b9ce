//! `isojit run`: compile a file for each target, and check its `; run` lines.

mod guest;
mod helpers;
mod link;
mod program;
mod trampoline;

use crate::options::{Options, Tier};
use crate::session::{self, Session};
use crate::source::SourceFile;
use crate::{Trouble, Verdict, console};
use cranelift_reader::{Comparison, RunCommand};
use guest::Guest;
use isojit::Client;
use isojit_cranelift::codegen::data_value::{DataValue, DisplayDataValues};
use isojit_cranelift::codegen::isa::OwnedTargetIsa;
use link::Linked;
use program::{Program, Step};
use std::collections::BTreeMap;
use std::sync::Arc;
use trampoline::Trampolines;

struct Runner<'a> {
    options: &'a Options,
    client: &'a Arc<Client>,
    /// Compiles trampolines, so that they stay out of the user's events, dumps and injected faults.
    aside: Arc<Client>,
    guest: Guest,
    passed: usize,
    failed: usize,
    /// For each function that got no code, where it was lost.
    lost: Vec<Step>,
}

/// What a file has to report, by line. Of several targets, the first failure stands.
#[derive(Default)]
struct Findings {
    failures: BTreeMap<usize, String>,
    results: BTreeMap<usize, String>,
    /// By the function's index.
    lost: BTreeMap<usize, Step>,
}

pub fn run(options: &Options) -> Result<Verdict, Trouble> {
    let session = Session::start(options)?;
    helpers::load_libm();
    let aside = Client::builder(session::isolate(options.isolate)).lazy_start(true).start()?.into();
    let mut runner = Runner {
        options,
        client: &session.client,
        aside,
        guest: Guest::new()?,
        passed: 0,
        failed: 0,
        lost: Vec::new(),
    };
    let verdict = session.for_each_file(true, |file, isas| runner.run_file(file, isas));
    let mut summary = format!("{} passed, {} failed", runner.passed, runner.failed);
    for step in [Step::Compile, Step::Link] {
        match runner.lost.iter().filter(|&&lost| lost == step).count() {
            0 => {}
            count => summary += &format!(", {count} {step}"),
        }
    }
    drop(runner);
    Ok(verdict.max(session.finish(&summary)?))
}

impl Runner<'_> {
    fn run_file(&mut self, file: &SourceFile, isas: &[OwnedTargetIsa]) -> Result<Verdict, Trouble> {
        let (linked, mut findings) = (Linked::new(file)?, Findings::default());
        for isa in isas {
            self.run_target(file, &linked, isa, &mut findings)
                .map_err(|trouble| format!("{}: {trouble}", file.name))?;
        }
        let checks = file.functions.iter().flat_map(|function| &function.checks);
        for check in checks.filter(|check| matches!(check.command, RunCommand::Run(..))) {
            *if findings.failures.contains_key(&check.line) {
                &mut self.failed
            } else {
                &mut self.passed
            } += 1;
        }
        self.lost.extend(findings.lost.values());
        let verdict = if findings.failures.is_empty() { Verdict::Well } else { Verdict::Failed };
        findings.results.append(&mut findings.failures);
        for (line, text) in findings.results {
            console::say(&format!("{}:{line}: {text}", file.name));
        }
        Ok(verdict)
    }

    fn run_target(
        &mut self,
        file: &SourceFile,
        linked: &Linked,
        isa: &OwnedTargetIsa,
        findings: &mut Findings,
    ) -> Result<(), Trouble> {
        let program = Program::compile(file, linked, isa, self.client, self.options)?;
        let mut trampolines = Trampolines::new(isa, &self.aside)?;
        self.check(file, linked, &program, &mut trampolines, findings);
        if self.options.tier != Tier::Auto {
            return Ok(());
        }
        let jit = &program.jit;
        // So that what a run shows does not depend on how soon it ended.
        jit.tier_ups().iter().for_each(|ticket| _ = ticket.wait());
        for (id, function) in program::ids().zip(&file.functions) {
            if let Some(mut view) = jit.profile(id).filter(|_| self.options.print_profile) {
                view.force_mature();
                let counts =
                    format!("{} entries, {} back edges", view.invocations(), view.back_edges());
                console::say(format!("Profile of {}: {counts}\n{view}", function.name).trim_end());
            }
            if self.options.recheck
                && program.failures[id.as_u32() as usize].is_none()
                && let Err(error) = jit.tier_up(id).and_then(|ticket| ticket.wait())
            {
                findings
                    .failures
                    .entry(function.line)
                    .or_insert(format!("{} did not reach tier 2: {error}", function.name));
            }
        }
        if self.options.recheck {
            self.check(file, linked, &program, &mut trampolines, findings);
        }
        Ok(())
    }

    fn check(
        &mut self,
        file: &SourceFile,
        linked: &Linked,
        program: &Program,
        trampolines: &mut Trampolines,
        findings: &mut Findings,
    ) {
        let blockers = linked.blockers(|index| Some(program.failures[index].as_ref()?.0));
        for (index, function) in file.functions.iter().enumerate() {
            if let Some((step, cause)) = &program.failures[index] {
                findings.lost.entry(index).or_insert(*step);
                findings
                    .failures
                    .entry(function.line)
                    .or_insert(format!("{} {step}: {cause}", function.name));
            }
            for check in &function.checks {
                let (RunCommand::Run(call, ..) | RunCommand::Print(call)) = &check.command;
                let returned = match &blockers[index] {
                    Some(blocker) => Err(format!("cannot run, as {blocker}")),
                    None => trampolines.call(
                        &mut self.guest,
                        program,
                        index,
                        &function.ir.signature,
                        &call.args,
                    ),
                };
                let values = |values| DisplayDataValues(values).to_string();
                let arguments: Vec<_> = call.args.iter().map(DataValue::to_string).collect();
                let call = format!("{}({})", function.name, arguments.join(", "));
                let failure = match (&returned, &check.command) {
                    (Err(why), _) => format!("FAILED {call} {why}"),
                    (Ok(got), RunCommand::Run(_, comparison, wanted))
                        if !holds(got, comparison, wanted) =>
                    {
                        format!(
                            "FAILED {call} gave {}, expected {comparison} {}",
                            values(got),
                            values(wanted)
                        )
                    }
                    (Ok(got), command) => {
                        if !self.options.quiet || matches!(command, RunCommand::Print(_)) {
                            findings
                                .results
                                .entry(check.line)
                                .or_insert(format!("{call} -> {}", values(got)));
                        }
                        continue;
                    }
                };
                findings.failures.entry(check.line).or_insert(failure);
            }
        }
    }
}

fn holds(got: &[DataValue], comparison: &Comparison, wanted: &[DataValue]) -> bool {
    // A bare `; run` wants a value that is not an 8-bit zero, whatever the function's own width.
    let same = |(got, wanted): (&DataValue, &DataValue)| match (got, wanted) {
        (
            DataValue::I16(0) | DataValue::I32(0) | DataValue::I64(0) | DataValue::I128(0),
            DataValue::I8(0),
        ) => true,
        _ => got.bitwise_eq(wanted),
    };
    (got.len() == wanted.len() && got.iter().zip(wanted).all(same))
        == (*comparison == Comparison::Equals)
}
