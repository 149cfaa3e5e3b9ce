//! Which of a file's targets fit this machine, and with what settings.

use crate::Trouble;
use crate::options::{Options, Tier};
use cranelift_reader::IsaSpec;
use isojit_cranelift::codegen::isa::{Builder, OwnedTargetIsa, TargetIsa};
use isojit_cranelift::codegen::settings::{self, Configurable, Flags, OptLevel, SetError};
use isojit_cranelift::native;

pub fn check_settings(options: &Options) -> Result<(), Trouble> {
    choose(&IsaSpec::None(Flags::new(settings::builder())), false, options).map(drop)
}

/// A file without `target` lines gets this CPU with all its features.
pub fn choose(
    spec: &IsaSpec,
    runs: bool,
    options: &Options,
) -> Result<Vec<OwnedTargetIsa>, Trouble> {
    let written = match spec {
        IsaSpec::None(flags) => {
            return Ok(vec![configure(native::builder()?, flags, runs, options)?]);
        }
        IsaSpec::Some(isas) => isas,
    };
    let host = native::builder()?.finish(Flags::new(settings::builder()))?;
    let mut chosen: Vec<OwnedTargetIsa> = Vec::new();
    for isa in written.iter().filter(|isa| fits(isa.as_ref(), &*host)) {
        // `target x86_64` names no system, so the host's triple stands in.
        let mut builder = native::builder_with_options(false)?;
        isa.isa_flags().iter().try_for_each(|flag| builder.set(flag.name, &flag.value_string()))?;
        let isa = configure(builder, isa.flags(), runs, options)?;
        if !chosen.iter().any(|other| describe(other) == describe(&isa)) {
            chosen.push(isa);
        }
    }
    Ok(chosen)
}

fn describe(isa: &OwnedTargetIsa) -> Vec<String> {
    isa.flags().iter().chain(isa.isa_flags()).map(|flag| flag.value_string()).collect()
}

fn fits(isa: &dyn TargetIsa, host: &dyn TargetIsa) -> bool {
    let lacks = |(wanted, present): (&settings::Value, settings::Value)| {
        wanted.name.starts_with("has_")
            && wanted.as_bool() == Some(true)
            && present.as_bool() == Some(false)
    };
    isa.triple().architecture == host.triple().architecture
        && !isa.isa_flags().iter().zip(host.isa_flags()).any(lacks)
}

fn configure(
    mut builder: Builder,
    written: &Flags,
    runs: bool,
    options: &Options,
) -> Result<OwnedTargetIsa, Trouble> {
    let mut flags = settings::builder();
    written.iter().try_for_each(|flag| flags.set(flag.name, &flag.value_string()))?;
    match options.tier {
        Tier::One => flags.set("opt_level", "none")?,
        _ if written.opt_level() == OptLevel::None => flags.set("opt_level", "speed")?,
        _ => {}
    }
    // The other strategy calls a function that no host has, and the stack is probed all the same.
    if runs {
        flags.set("probestack_strategy", "inline")?;
    }
    for (name, value) in &options.settings {
        let set = match flags.set(name, value) {
            Err(SetError::BadName(_)) => builder.set(name, value),
            set => set,
        };
        set.map_err(|error| format!("--set {name}={value}: {error}"))?;
    }
    Ok(builder.finish(Flags::new(flags))?)
}
