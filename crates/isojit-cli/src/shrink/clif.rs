//! Shrinking a function of Cranelift. Each kind of edit is tried on all the places where it can be made, then
//! on halves of them, and so on down to single ones, until none is left that keeps the failure.

use super::Smallest;
use super::edits::{self, StandIn};
use crate::Trouble;
use crate::bundle::{Bundle, clif_request};
use crate::console::{self, PROGRESS};
use crate::options::IsolateKind;
use crate::source::contained;
use indicatif::ProgressStyle;
use isojit::{Error, ErrorKind};
use isojit_cranelift::__Envelope as Envelope;
use isojit_cranelift::codegen::ir::Function;
use isojit_cranelift::codegen::verify_function;

struct Search<'a> {
    bundle: &'a mut Bundle,
    envelope: Envelope,
    best: Function,
    /// If the first function is valid, only valid ones are of interest.
    is_valid: bool,
}

pub fn shrink(bundle: &mut Bundle) -> Result<Smallest, Trouble> {
    let Some((envelope, Some(best))) = Envelope::open(bundle.replay.request()) else {
        return Err("the request is not IR of this program's version of Cranelift".into());
    };
    PROGRESS.set_style(ProgressStyle::with_template("{msg} instructions after {pos} tries")?);
    let (before, plain) = (edits::instructions(&best).len(), Envelope::new(envelope.isa.clone()));
    let is_valid = contained(|| verify_function(&best, &*envelope.isa).is_ok()) == Some(true);
    let mut search = Search { bundle, envelope, best, is_valid };
    // What the tiered JIT adds to a request has no text.
    if search.fails(plain.around(&search.best))? {
        search.envelope = plain;
    }
    let mut without_locations = search.best.clone();
    without_locations.srclocs.clear();
    if search.fails(search.envelope.around(&without_locations))? {
        search.best = without_locations;
    }
    while search.round()? {}
    let (text, request) = search.text()?;
    PROGRESS.finish_and_clear();
    let change =
        format!("from {before} instructions to {}", edits::instructions(&search.best).len());
    Ok(Smallest { request, text: ("smallest.clif", text.into()), change })
}

/// Calls `remove` with ever smaller runs of the items that it has not accepted. Returns whether it accepted any.
fn by_halves<T: Clone>(
    mut items: Vec<T>,
    mut remove: impl FnMut(&[T]) -> Result<bool, Trouble>,
) -> Result<bool, Trouble> {
    let (count, mut size) = (items.len(), items.len());
    while size > 0 {
        let mut kept = Vec::new();
        // From the end, so that uses go before their definitions.
        for run in items.rchunks(size) {
            if !remove(run)? {
                kept.extend(run.iter().rev().cloned());
            }
        }
        kept.reverse();
        size = if size == 1 { 0 } else { size.div_ceil(2).min(kept.len()) };
        items = kept;
    }
    Ok(items.len() < count)
}

impl Search<'_> {
    fn fails(&mut self, request: Vec<u8>) -> Result<bool, Trouble> {
        PROGRESS.inc(1);
        self.bundle.set_request(request);
        let is_unrecorded =
            |it: &Trouble| it.downcast_ref().map(Error::kind) == Some(ErrorKind::Damaged);
        match self.bundle.run(self.bundle.builder(IsolateKind::Process)) {
            Err(trouble) if is_unrecorded(&trouble) => Ok(false),
            ending => Ok(ending?.is_same()),
        }
    }

    /// Returns whether the function got smaller.
    fn round(&mut self) -> Result<bool, Trouble> {
        let mut is_smaller = self.try_all(edits::blocks, edits::end_with_traps)?;
        for last in [false, true] {
            is_smaller |=
                self.try_all(edits::branches, |it, at| edits::take_one_way(it, at, last))?;
        }
        is_smaller |= self.try_all(edits::returned, edits::stop_returning)?;
        for stand_in in [StandIn::Parameter, StandIn::Operand, StandIn::Zero] {
            is_smaller |=
                self.try_all(edits::removable, |it, at| edits::remove(it, at, stand_in))?;
        }
        is_smaller |= self.try_all(edits::block_parameters, edits::remove_parameters)?;
        is_smaller |= self.try_all(edits::blocks, edits::join_successors)?;
        Ok(is_smaller | self.try_all(edits::unused_parameters, edits::remove_parameters)?)
    }

    fn try_all<T: Clone>(
        &mut self,
        places: fn(&Function) -> Vec<T>,
        edit: impl Fn(&mut Function, &[T]),
    ) -> Result<bool, Trouble> {
        by_halves(contained(|| places(&self.best)).unwrap_or_default(), |run| {
            // Cranelift may panic on a function that is invalid.
            let edited = contained(|| {
                let mut function = self.best.clone();
                function.dfg.resolve_all_aliases();
                edit(&mut function, run);
                edits::remove_unreachable(&mut function);
                let is_smaller = edits::weight(&function) < edits::weight(&self.best);
                let is_valid = || verify_function(&function, &*self.envelope.isa).is_ok();
                (is_smaller && (!self.is_valid || is_valid())).then_some(function)
            });
            let Some(function) = edited.flatten() else { return Ok(false) };
            let fails = self.fails(self.envelope.around(&function))?;
            if fails {
                self.best = function;
            }
            PROGRESS.set_message(edits::instructions(&self.best).len().to_string());
            Ok(fails)
        })
    }

    /// The best function as a file without the declarations that it can spare, and its request.
    fn text(&mut self) -> Result<(String, Vec<u8>), Trouble> {
        let printed =
            contained(|| self.best.to_string()).ok_or("Cranelift cannot print the function")?;
        let (settings, mut request) = (self.envelope.settings(), self.envelope.around(&self.best));
        let mut lines: Vec<_> = printed.split_inclusive('\n').collect();
        let mut fails = |lines: &[&str]| {
            let text = format!("{settings}\n{}", lines.concat());
            let Ok(read) = clif_request(text.as_bytes(), &[]) else { return Ok(false) };
            let fails = self.fails(read.clone())?;
            if fails {
                request = read;
            }
            Ok::<_, Trouble>(fails)
        };
        if fails(&lines)? {
            let declarations = (1..lines.len()).take_while(|&at| !lines[at].starts_with("block"));
            by_halves(declarations.collect(), |run| {
                let mut fewer = lines.clone();
                run.iter().for_each(|&at| fewer[at] = "");
                let fails = fails(&fewer)?;
                if fails {
                    lines = fewer;
                }
                Ok(fails)
            })?;
        } else {
            console::complain(
                "the text alone does not fail in this way, so replay the bundle instead",
            );
        }
        Ok((format!("{settings}\n{}", lines.concat()), request))
    }
}
