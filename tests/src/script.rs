//! A compiler whose request is a script: steps with `;` between them, each a word and an argument.
//! What the steps emit is the code. A script that does not end otherwise succeeds.

use crate::{misdeeds, sample};
use isojit::ScopeMethod;
use isojit::{
    CodeInfo, CompileError, Compiler, Figure, Finished, Graph, Job, NameForm, ResultData, Stage,
    Supply,
};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::LazyLock;

/// Strings that must cross whole.
pub static ODD_STRINGS: LazyLock<[String; 4]> = LazyLock::new(|| {
    [String::new(), "nul\0inside".into(), "größe 漢字 🦀".into(), "long ".repeat(200_000)]
});

/// The scripted compiler.
pub struct Scripted {
    identity: String,
    setup: String,
    /// How often a supplier has run in this isolate.
    supplied: Rc<Cell<u32>>,
}

/// A graph, a result and a trace in one.
#[derive(Clone)]
struct Lazy {
    nodes: usize,
    /// A step that each supplier takes first.
    manner: String,
    supplied: Rc<Cell<u32>>,
}

impl Lazy {
    fn supply(
        &self,
        out: &mut Supply<'_>,
        strings: impl Iterator<Item = String>,
    ) -> Result<(), CompileError> {
        self.supplied.set(self.supplied.get() + 1);
        match self.manner.as_str() {
            "" => strings.for_each(|string| out.push(&string)),
            "odd" => ODD_STRINGS.iter().for_each(|string| out.push(string)),
            "query-forever" => loop {
                let _ = out.query(1, b"");
            },
            "huge" => (0..2000).for_each(|_| out.push(&"x".repeat(100_000))),
            "query" => {
                let answer = out.query(1, b"from a supplier")?;
                out.push(str::from_utf8(&answer)?);
            }
            misdeed => _ = misdeeds::commit(misdeed, "")?,
        }
        Ok(())
    }
}

impl Graph for Lazy {
    fn node_count(&self) -> usize {
        self.nodes
    }

    fn node_types(&self, form: NameForm, out: &mut Supply<'_>) -> Result<(), CompileError> {
        let prefix = if form == NameForm::Qualified { "test." } else { "" };
        self.supply(out, (0..self.nodes).map(|index| format!("{prefix}Node{index}")))
    }
}

impl CodeInfo for Lazy {
    fn data(&self) -> ResultData {
        ResultData::new()
            .with(Figure::TargetCodeSize, 64)
            .with(Figure::InfopointsCount, 2)
            .with(Figure::MarksCount, 0)
    }

    fn infopoints(&self, out: &mut Supply<'_>) -> Result<(), CompileError> {
        self.supply(out, ["call", "safepoint"].into_iter().map(str::to_owned))
    }
}

impl Scripted {
    /// The setup `refuse` fails the start, and `identity NAME` sets the identity. A setup that
    /// begins with `!` is a step to take at the start.
    pub fn from_setup(setup: &[u8]) -> Result<Self, CompileError> {
        let setup = str::from_utf8(setup)?.to_owned();
        let (word, argument) = setup.split_once(' ').unwrap_or((&setup, ""));
        if word == "refuse" {
            return Err(CompileError::new("no such target"));
        }
        if let Some(word) = word.strip_prefix('!') {
            misdeeds::commit(word, argument)?;
        }
        let identity = if word == "identity" {
            argument.into()
        } else {
            std::env::var("SCRIPTED_IDENTITY").unwrap_or_default()
        };
        Ok(Self { identity, setup, supplied: Rc::default() })
    }
}

impl Compiler for Scripted {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn compile(&mut self, job: &mut Job<'_>) -> Result<Finished, CompileError> {
        let mut lazy = Lazy { nodes: 0, manner: String::new(), supplied: self.supplied.clone() };
        let mut code = Vec::new();
        for step in
            str::from_utf8(job.request())?.split(';').map(str::trim).filter(|step| !step.is_empty())
        {
            // `1:step` and `2:step` are for that attempt only.
            let step = match step
                .split_once(':')
                .and_then(|(attempt, step)| Some((attempt.parse::<u32>().ok()?, step)))
            {
                Some((attempt, step)) if attempt == job.attempt() => step,
                Some(_) => continue,
                None => step,
            };
            let (word, argument) = step.split_once(' ').unwrap_or((step, ""));
            match word {
                "emit" => code.extend(argument.bytes()),
                "emit-many" => code.resize(code.len() + argument.parse::<usize>()?, b'x'),
                "emit-job" => {
                    code.extend(format!("{} {} {}", job.id(), job.name(), job.tier()).bytes())
                }
                "emit-inputs" => code.extend(job.inputs().join(&b","[..])),
                "emit-request" => code.extend(job.request()),
                "emit-setup" => code.extend(self.setup.bytes()),
                "emit-supplied" => code.extend(self.supplied.get().to_string().bytes()),
                "phase" => job.phase(argument)?,
                "frontend" | "backend" => {
                    let stage = if word == "frontend" { Stage::Frontend } else { Stage::Backend };
                    lazy.nodes = argument.parse().unwrap_or(0);
                    job.tier_finished(stage, (!argument.is_empty()).then_some(&lazy))?;
                }
                "suppliers" => lazy.manner = argument.into(),
                "query" => code.extend(job.query(1, argument.as_bytes())?),
                "try-query" => code.extend(
                    job.query(1, argument.as_bytes())
                        .unwrap_or_else(|error| error.to_string().into()),
                ),
                "query-code" => code = job.query(2, &code)?,
                "heed-cancel" => loop {
                    job.check_cancelled()?;
                    std::thread::sleep(std::time::Duration::from_millis(1));
                },
                // These two pay no heed to a cancel.
                "query-forever" => loop {
                    let _ = job.query(1, b"");
                },
                "dump-100-kb-times" => (0..argument.parse::<u64>()?)
                    .for_each(|_| job.dump("x".repeat(100_000), |_| {})),
                "dump-for-ms" => job.dump("slow", |_| _ = misdeeds::commit("burn-ms", argument)),
                "many-phases" => {
                    (0..30_000).try_for_each(|n| job.phase(&format!("p{}", n % 1000)))?
                }
                "dump-code" => job.dump(String::from_utf8(std::mem::take(&mut code))?, |_| {}),
                "phase-code" => job.phase(str::from_utf8(&std::mem::take(&mut code))?)?,
                "open" => job.open_scope(argument, None),
                "method" => job.open_scope(
                    argument,
                    Some(
                        &ScopeMethod::new("Main", argument)
                            .modifiers("public static")
                            .code([1, 255]),
                    ),
                ),
                "close" => job.close_scope(),
                "dump" => job.dump(argument, |graph| {
                    self.supplied.update(|runs| runs + 1);
                    sample::build(argument, graph);
                }),
                "expand" => sample::expansions().into_iter().for_each(|expansion| {
                    job.expand(|| {
                        self.supplied.update(|runs| runs + 1);
                        expansion
                    });
                }),
                "answers" | "ir-size" | "note-ir-size" => {
                    let numbers =
                        argument.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?;
                    let (id, second) =
                        (isojit::ProfileId::from_bits(numbers[0]), numbers[1] as u32);
                    code.extend(
                        match word {
                            "ir-size" => format!("{:?}", job.ir_size(id, second)?),
                            "note-ir-size" => job.note_ir_size(id, second, numbers[2])?.to_string(),
                            _ => {
                                let mut view = job.profile(id)?;
                                (numbers[2] != 0).then(|| view.force_mature());
                                sample::answers(&view, second)
                            }
                        }
                        .bytes(),
                    );
                }
                "warn" => job.warn(argument)?,
                "log" => job.log(argument),
                "attach" => job.attach(argument, || {
                    self.supplied.update(|runs| runs + 1);
                    "attached"
                }),
                // Stands for another build of the compiler.
                "mood" => match std::env::var("SCRIPTED_MOOD").as_deref() {
                    Ok("repaired") => break,
                    Ok("worse") => std::process::abort(),
                    Ok("curious") => _ = job.query(1, b"something new"),
                    _ => {}
                },
                "error-with-code" => return Err(CompileError::new(String::from_utf8(code)?)),
                "replace" => job.replace_isolate(),
                "in-file" => {
                    let mut file = if argument == "unsealed" {
                        tempfile::tempfile()?
                    } else {
                        isojit::code_file()?
                    };
                    std::io::Write::write_all(&mut file, &code)?;
                    if argument == "sparse" {
                        file.set_len(1 << 30)?;
                    }
                    return job.succeed_with_file(file, None, None);
                }
                "bare" => return job.succeed(&code, None, None),
                "bailout" => return Err(CompileError::bailout(argument)),
                "permanent" => return Err(CompileError::permanent_bailout(argument)),
                "fatal" => job.fatal(CompileError::new(argument)),
                "error" => {
                    let lines = ["at one\n", "at two\n"].into_iter().map(str::to_owned);
                    return Err(
                        CompileError::new(argument).with_trace(move |out| lazy.supply(out, lines))
                    );
                }
                "succeed-then" => {
                    let finished = job.succeed(&code, None, None);
                    let (word, argument) = argument.split_once(' ').unwrap_or((argument, ""));
                    misdeeds::commit(word, argument)?;
                    return finished;
                }
                _ => code.extend(misdeeds::commit(word, argument)?.bytes()),
            }
        }
        job.succeed(&code, Some(&lazy), Some(&lazy))
    }
}
