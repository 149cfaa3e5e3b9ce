//! Real isolates, supervised on a clock that the test moves. So a limit passes just where the test has it pass,
//! however slow the machine is.

use isojit::FailureKind;
use isojit_channel::{ClientEnd, Control, Poller, Sleep, Wake};
use isojit_process::{
    Activity, Command, IsolateSpec, Launched, Launcher, Life, Limits, Purpose, Readable, Signs,
    Supervised, TICK, Ticker, Verdict, wait_for,
};
use isojit_protocol::{Offer, down, up};
use isojit_tests::{PATIENCE, eventually};
use std::sync::Arc;
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(3);

/// The least that an owner does, for one isolate and one task.
struct Owner {
    isolate: Supervised,
    control: Arc<Control>,
    end: ClientEnd,
    now: Instant,
    ticker: Ticker,
    activity: Activity,
}

impl Owner {
    fn launch(setup: &str) -> Self {
        let program = env!("CARGO_BIN_EXE_scripted");
        let spec =
            Arc::new(IsolateSpec { setup: setup.as_bytes().into(), ..IsolateSpec::default() });
        let mut launcher =
            Launcher::new(&Command::new(program.into(), vec![program.into()]), &spec).unwrap();
        let Launched { isolate, control, .. } =
            launcher.launch(&spec, Purpose::Work(None)).unwrap();
        let poller = Poller::new().unwrap().into();
        let (end, _) =
            ClientEnd::attach(control.clone(), poller, spec.settings().channel_options());
        Self {
            isolate,
            control,
            end,
            now: Instant::now(),
            ticker: Ticker::default(),
            activity: Activity::Idle,
        }
    }

    /// Returns once the task has started.
    fn running(script: &str) -> Self {
        let mut owner = Self::launch("");
        owner.follow_until(Life::Up);
        let offer = Offer {
            context: 1,
            request_length: script.len() as u64,
            attempt: 1,
            ..Offer::default()
        };
        owner.control.offer(0, 1, bytemuck::bytes_of(&offer), script.as_bytes());
        owner.control.wake();
        assert_eq!(owner.hear(), up::STARTED);
        let limits = Limits { deadline: Some(DEADLINE), ..Limits::default() };
        owner.activity = Activity::Working { serial: 1, limits, should_stop: false };
        owner
    }

    fn hear(&mut self) -> u8 {
        let mut tag = None;
        eventually(|| {
            tag = self.end.try_receive(&mut Vec::new()).unwrap();
            tag.is_some()
        });
        tag.unwrap()
    }

    /// The clock stands still meanwhile.
    fn follow_until(&mut self, life: Life) {
        while self.isolate.life() != life {
            let ready = wait_for([&self.isolate].into_iter(), &[], Some(PATIENCE)).isolates;
            assert!(!ready.is_empty(), "it is still {:?}", self.isolate.life());
            for (_, meaning) in ready {
                match meaning {
                    Readable::Output => self.isolate.read_output(|_| {}),
                    Readable::Message if self.isolate.read_hello(None).is_some() => {
                        self.isolate.come_up()
                    }
                    Readable::Message | Readable::WrappedDeath => {}
                    Readable::Death => self.isolate.note_death(),
                }
            }
        }
    }

    /// Moves the clock on, until there is a verdict.
    fn pass(&mut self, time: Duration) -> Option<Verdict> {
        let end = self.now + time;
        while self.now < end {
            self.ticker.set_interval(Some(TICK), self.now);
            self.now += TICK;
            let elapsed = self.ticker.tick(self.now).unwrap();
            self.isolate.pass_time(elapsed);
            let signs = Signs::of(&self.control, false, false);
            if let Some(verdict) = self.isolate.charge(self.activity, signs, elapsed) {
                return Some(verdict);
            }
        }
        None
    }

    fn is_asleep_in(&self, call: i64) -> bool {
        let calls =
            std::fs::read_to_string(format!("/proc/{}/syscall", self.isolate.pid().unwrap()));
        calls.unwrap().starts_with(&format!("{call} "))
    }

    /// Gives its output.
    fn bury(&mut self) -> String {
        self.follow_until(Life::Dead);
        self.isolate.reap(|_| {});
        self.isolate.fate.output_tail().unwrap()
    }
}

#[test]
fn a_deadline_passes_on_the_tick_and_shows_where_the_compiler_was() {
    for (script, place) in [("spin", "misdeeds::commit"), ("sleep", "nanosleep")] {
        let mut owner = Owner::running(&format!("phase loop; {script}"));
        let cpu_time = |owner: &Owner| owner.isolate.gauges.as_ref().unwrap().cpu_time().unwrap();
        eventually(|| owner.control.phase() == "loop");
        let at_phase = cpu_time(&owner);
        eventually(|| match script {
            "spin" => cpu_time(&owner) > at_phase + 5 * TICK,
            _ => owner.is_asleep_in(libc::SYS_clock_nanosleep),
        });
        // The first tick only finds the task.
        assert_eq!(owner.pass(DEADLINE), None);
        let verdict = owner.pass(TICK).unwrap();
        assert_eq!(verdict, Verdict::new(FailureKind::TimedOut, "the deadline of 3s passed"));
        owner.isolate.kill_after_backtrace(verdict.clone());
        let output = owner.bury();
        assert!(
            output.contains("the isolate is out of time") && output.contains(place),
            "{output}"
        );
        assert_eq!(owner.isolate.fate.cause_of_death("isolate"), verdict);
    }
}

#[test]
fn a_wait_for_the_owner_is_not_charged_whether_or_not_that_has_read_the_call() {
    let mut owner = Owner::running("query; spin");
    owner.end.rest(Sleep::Asleep);
    eventually(|| owner.control.waits_for_client());
    assert_eq!(owner.pass(100 * DEADLINE), None);
    owner.end.resume();
    assert_eq!(owner.hear(), up::QUERY);
    assert_eq!(owner.pass(100 * DEADLINE), None);
    owner.end.send(down::ANSWER, &[], b"late", Wake::Now).unwrap();
    eventually(|| !owner.control.waits_for_client());
    assert_eq!(owner.pass(DEADLINE - TICK), None);
    let verdict = owner.pass(TICK).unwrap();
    owner.isolate.kill(verdict);
    owner.bury();
}

#[test]
fn a_start_and_an_exit_each_get_just_their_time() {
    let spec = IsolateSpec::default();
    let mut starting = Owner::launch("!sleep");
    starting.pass(spec.start_timeout - TICK);
    assert!(starting.isolate.life().is_staying());
    starting.pass(TICK);
    starting.bury();
    assert_eq!(
        starting.isolate.fate.why_it_failed_to_start(),
        "it did not answer the handshake within 30s"
    );

    let mut leaving = Owner::running("spin");
    leaving.isolate.dismiss();
    leaving.pass(spec.grace - TICK);
    assert!(matches!(leaving.isolate.life(), Life::Leaving(_)));
    leaving.pass(TICK);
    leaving.bury();
    assert!(leaving.isolate.fate.cause_of_death("isolate").reason.contains("SIGKILL"));
}
