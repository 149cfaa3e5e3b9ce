/* isojit: run a JIT compiler in another process. MIT OR Apache-2.0.
 *
 * This header is the whole contract, for runtimes and for compilers. It is generated from ffi/src.
 *
 * Errors
 *   A call returns ISOJIT_OK or an ISOJIT_ERROR_ status, and isojit_error_message() tells more. Null
 *   pointers, unknown numbers and bad handles are errors. Any other pointer must be valid. Later
 *   versions may add statuses, events and kinds, so expect numbers that you do not know.
 *
 * Strings and bytes
 *   They are a pointer and a length, and need no NUL at the end. The pointer may be null if the
 *   length is 0. What you pass is copied. Text should be UTF-8; other bytes in it are replaced.
 *
 * Structs
 *   Zero a struct and set its struct_size to its sizeof, whether the library reads or fills it.
 *   Structs only grow at the end, and the library stays within your size. Fields that yours lacks
 *   read as zero. Setting a field that the library lacks is an error. When it fills a struct, it
 *   leaves in struct_size how much it filled. A field named reserved must stay 0.
 *
 * Objects
 *   You free every object that a call gives you, once, with its _free function. Objects may be
 *   freed in any order, and freeing null does nothing. Unless it says otherwise, an object may be
 *   used from any thread, but from one at a time.
 *
 * Handles
 *   A handle is 64 bits, and 0 is null. One that a callback gets is valid on that thread until the
 *   callback returns, and so is whatever the library points to for it. After that it gives
 *   ISOJIT_ERROR_BAD_HANDLE.
 *
 * Callbacks
 *   A callback comes with a `data` pointer and a `finalise` function, which may be null. finalise(data)
 *   runs exactly once: after the last call, or before the registering call returns an error.
 *   Callbacks must not longjmp or throw. No lock is held while they run, so they may call the
 *   library, except to wait, poll or shut down. They run on the library's threads, those of
 *   different tasks at once, unless ISOJIT_OPTION_MANUAL_DISPATCH is on.
 */

#ifndef ISOJIT_H
#define ISOJIT_H

#include <stddef.h>
#include <stdint.h>

// No limit, as a time-out, a deadline or a memory limit.
#define ISOJIT_UNLIMITED UINT64_MAX

// A string literal as a pointer and a length.
#define ISOJIT_LITERAL(text) ("" text), (sizeof(text) - 1)

// In `isojit_listener.flags`: it asks for no node types or infopoints, so the compiler need not wait for it.
#define ISOJIT_LISTENER_COUNTS_ONLY 1

// In `isojit_listener.flags`: have the expansion tree collected.
#define ISOJIT_LISTENER_EXPANSIONS 2

// In `isojit_listener.flags`: it always asks for short node types and for infopoints. They are then sent with
// each event, and the compiler does not wait. Asking for qualified node types is an error, without the next flag.
#define ISOJIT_LISTENER_EAGER_SIMPLE 4

// In `isojit_listener.flags`: the same with qualified node types.
#define ISOJIT_LISTENER_EAGER_QUALIFIED 8

// A flag of `isojit_cache`: compile every hit again, and log and count each that ends differently.
#define ISOJIT_CACHE_CHECK_HITS 1

// In `isojit_profile_layout`, where 0 is the default: no rows or positions at all.
#define ISOJIT_NO_ROWS 65535

// For `isojit_compilation_print_expansions`: show each call's place and each callee's.
#define ISOJIT_TREE_SOURCES 1

// For `isojit_compilation_print_expansions`: keep only expansions with a constant receiver.
#define ISOJIT_TREE_CONSTANT_RECEIVERS_ONLY 2

// In `isojit_result_data.present`, as are the next five.
#define ISOJIT_HAS_TARGET_CODE_SIZE 1

#define ISOJIT_HAS_TOTAL_FRAME_SIZE 2

#define ISOJIT_HAS_EXCEPTION_HANDLERS_COUNT 4

#define ISOJIT_HAS_INFOPOINTS_COUNT 8

#define ISOJIT_HAS_MARKS_COUNT 16

#define ISOJIT_HAS_DATA_PATCHES_COUNT 32

// In `isojit_job_info.flags`: this is the retry of a failed attempt, which goes into a bundle.
#define ISOJIT_JOB_DIAGNOSTIC 1

// In `isojit_job_info.flags`: graphs are being dumped.
#define ISOJIT_JOB_WANTS_DUMPS 2

// Collects a client's options.
typedef struct isojit_builder isojit_builder;

// A runtime's connection to its isolates. Any number of threads may use it at once.
typedef struct isojit_client isojit_client;

// A listener that writes every event but phase as a line of JSON.
// Any number of threads and clients may use it at once.
typedef struct isojit_event_log isojit_event_log;

// Describes where compilers run. A process starts with the host's environment, with no standard
// input, and with none of the host's descriptors. What cannot work is an error of `isojit_client_start`.
typedef struct isojit_isolate isojit_isolate;

// A few warm isolates, lent to all the processes of a machine. It runs on one thread of its own.
typedef struct isojit_pool isojit_pool;

// Collects a pool's options.
typedef struct isojit_pool_builder isojit_pool_builder;

// One method's profile. Any number of threads may count in it at once.
typedef struct isojit_profile isojit_profile;

// Memory in which a runtime counts, and which isolates can read but not write. It may outlive
// clients, and any number of threads may use it at once.
typedef struct isojit_profile_store isojit_profile_store;

// The recording in a bundle. Any number of threads may use it at once, while none changes it.
typedef struct isojit_replay isojit_replay;

// A listener that sums up compilations. Any number of threads and clients may use it at once.
typedef struct isojit_statistics isojit_statistics;

// Something to compile.
typedef struct isojit_task isojit_task;

// A submitted task. It resolves once, after listeners have heard the last event and all that was
// lent is finalised. Any number of threads may use it at once.
typedef struct isojit_ticket isojit_ticket;

// A copy of a profile, so its answers agree with each other. An immature one gives no counts,
// branches, switches, types or methods. Sites that are asked in order take constant time each.
typedef struct isojit_view isojit_view;

// What a call returns: `ISOJIT_OK` or an `ISOJIT_ERROR_` number.
typedef uint32_t isojit_status;
// Success.
#define ISOJIT_OK 0
// The compilation failed: see `isojit_ticket_failure`.
#define ISOJIT_ERROR_FAILED 1
// The task was cancelled, by its ticket or by shutdown.
#define ISOJIT_ERROR_CANCELLED 2
// The task has not ended yet.
#define ISOJIT_ERROR_PENDING 3
// No isolate could be started.
#define ISOJIT_ERROR_UNAVAILABLE 4
// The queue is full.
#define ISOJIT_ERROR_QUEUE_FULL 5
// Something is over a stated limit of size.
#define ISOJIT_ERROR_TOO_LARGE 6
// The client has shut down.
#define ISOJIT_ERROR_SHUTDOWN 7
// The call is not allowed inside this callback.
#define ISOJIT_ERROR_IN_CALLBACK 8
// The client belongs to the process from which this one was forked.
#define ISOJIT_ERROR_FORKED 9
// A handle is stale, made up, of another kind or from another task.
#define ISOJIT_ERROR_BAD_HANDLE 10
// The listener's interest does not cover this lazy value.
#define ISOJIT_ERROR_NOT_REQUESTED 11
// A lazy value's supplier failed, or its isolate died.
#define ISOJIT_ERROR_SUPPLIER_FAILED 12
// An argument or an option cannot be used.
#define ISOJIT_ERROR_INVALID_ARGUMENT 13
// The operating system refused something.
#define ISOJIT_ERROR_IO 14
// A bundle is missing, cut short, edited or of a later format.
#define ISOJIT_ERROR_DAMAGED 15
// A signal ended the wait. The task goes on.
#define ISOJIT_ERROR_INTERRUPTED 16
// The runtime refused a query for now.
#define ISOJIT_ERROR_REFUSED 100
// The runtime refused a query for good.
#define ISOJIT_ERROR_REFUSED_PERMANENTLY 101
// The library panicked. Unless a fault was injected, please report it.
#define ISOJIT_ERROR_INTERNAL 102

// An `ISOJIT_OPTION_` number. Times are nanoseconds, and switches are 0 or 1.
typedef uint32_t isojit_option;
// How many compilations can run at once, from 1 (the default) to 256.
#define ISOJIT_OPTION_ISOLATES 1
// How many tasks may wait. The default is 16,384.
#define ISOJIT_OPTION_QUEUE_CAPACITY 2
// The most bytes in a request, an answer, a lazy value or code. The default is 256 MiB.
#define ISOJIT_OPTION_MESSAGE_LIMIT 3
// How long a side spins for the other before it sleeps. The default is 20 microseconds, and zero
// never spins. While cores are free, the wait for a busy peer's next task or call is 16 times as long, up
// to 320 microseconds.
#define ISOJIT_OPTION_SPIN 4
// How long a compilation may run, or `ISOJIT_UNLIMITED`. The default is 60 s. Time in the queue, and
// time spent waiting for the runtime, do not count.
#define ISOJIT_OPTION_DEADLINE 5
// The bytes at which a compiling isolate is killed, its libraries' code aside. The default is `ISOJIT_UNLIMITED`.
#define ISOJIT_OPTION_MEMORY_LIMIT 6
// Replace an isolate after this many tasks.
#define ISOJIT_OPTION_RECYCLE_AFTER_TASKS 7
// Replace an isolate that holds more bytes between tasks. The default is three quarters of
// the memory limit.
#define ISOJIT_OPTION_RECYCLE_ABOVE_MEMORY 8
// How long an isolate gets to heed a cancel, or to exit, before it is killed. The default is 1 s.
#define ISOJIT_OPTION_GRACE 9
// How long an isolate gets to start and make its compiler. The default is 30 s.
#define ISOJIT_OPTION_START_TIMEOUT 10
// Keep one more isolate ready, so that a crash costs no start-up.
#define ISOJIT_OPTION_SPARE 11
// Start isolates only at the first task.
#define ISOJIT_OPTION_LAZY_START 12
// Let isolates exit after this long without a task.
#define ISOJIT_OPTION_IDLE_TIMEOUT 13
// Run callbacks only inside your own calls of `isojit_client_poll`, `isojit_ticket_wait`,
// `isojit_client_shutdown` and `isojit_client_free`.
#define ISOJIT_OPTION_MANUAL_DISPATCH 14
// After this many failures the failure action steps down. The default is 8.
#define ISOJIT_OPTION_PROBLEM_LIMIT 15
// The most bytes in one bundle. The default is 256 MiB.
#define ISOJIT_OPTION_BUNDLE_LIMIT 16
// How much CPU time a compilation may use, over all of the isolate's threads. The default is
// `ISOJIT_UNLIMITED`.
#define ISOJIT_OPTION_CPU_LIMIT 17
// How long an isolate gets to heed a cancel. The default is `ISOJIT_OPTION_GRACE`, and 0 kills at once.
#define ISOJIT_OPTION_CANCEL_GRACE 18
// The most bytes in a code file, or in any other file that an isolate writes. The default is 16 GiB.
#define ISOJIT_OPTION_CODE_FILE_LIMIT 19
// Add to each ticket's summary what takes time to find out: CPU time, peak memory, time by phase, and
// the backtrace of an error.
#define ISOJIT_OPTION_DETAILED_SUMMARIES 20

// Releases a callback's `data`.
typedef void (*isojit_finalise_fn)(void *data);

// The handle of a task, at the moment of one event, query or install.
typedef struct isojit_compilation {
  uint64_t bits;
} isojit_compilation;

// An `ISOJIT_EVENT_` number. For each task, a listener that wants everything hears
// `queued (dequeued | started attempt (retry attempt)?)`, where an attempt is
// `(phase | tier_finished)* (success | failure)`.
typedef uint32_t isojit_event_kind;
// The task has entered the queue.
#define ISOJIT_EVENT_QUEUED 0
// An isolate has taken the task.
#define ISOJIT_EVENT_STARTED 1
// The task has left the queue without starting.
#define ISOJIT_EVENT_DEQUEUED 2
// A pass begins. Listeners must opt in.
#define ISOJIT_EVENT_PHASE 3
// A stage of the compiler has finished.
#define ISOJIT_EVENT_TIER_FINISHED 4
// The code is installed.
#define ISOJIT_EVENT_SUCCESS 5
// The attempt has ended without code.
#define ISOJIT_EVENT_FAILURE 6
// The second attempt begins.
#define ISOJIT_EVENT_RETRY 7

// An `ISOJIT_STAGE_` number.
typedef uint32_t isojit_stage;
// Parsing and high-level optimisation.
#define ISOJIT_STAGE_FRONTEND 1
// Lowering and code generation.
#define ISOJIT_STAGE_BACKEND 2

// An `ISOJIT_DEQUEUE_` number.
typedef uint32_t isojit_dequeue_reason;
// Its ticket cancelled it.
#define ISOJIT_DEQUEUE_CANCELLED 1
// The client shut down.
#define ISOJIT_DEQUEUE_SHUTDOWN 2
// No isolate could be started.
#define ISOJIT_DEQUEUE_UNAVAILABLE 3
// A task that it was to run after has no code, or its inputs are too large.
#define ISOJIT_DEQUEUE_INPUTS 4

// The handle of a graph, a result or a trace that the compiler lent for one event.
typedef struct isojit_compiler_handle {
  uint64_t bits;
} isojit_compiler_handle;

// The figures of a compiled function.
typedef struct isojit_result_data {
  uint32_t struct_size;
  // `ISOJIT_HAS_` bits: which figures the compiler gave.
  uint32_t present;
  // For `isojit_compilation_infopoints`. A compiler leaves it 0.
  struct isojit_compiler_handle handle;
  uint64_t target_code_size;
  uint64_t total_frame_size;
  uint64_t exception_handlers_count;
  uint64_t infopoints_count;
  uint64_t marks_count;
  uint64_t data_patches_count;
} isojit_result_data;

// An `ISOJIT_FAILURE_` number.
typedef uint32_t isojit_failure_kind;
// The compiler or the runtime declined, for now or for good.
#define ISOJIT_FAILURE_BAILOUT 1
// The task was cancelled while it ran. This is a temporary bailout.
#define ISOJIT_FAILURE_CANCELLED 2
// The compiler reported an error or panicked.
#define ISOJIT_FAILURE_ERROR 3
// The isolate died.
#define ISOJIT_FAILURE_CRASHED 4
// The isolate was killed at the task's deadline.
#define ISOJIT_FAILURE_TIMED_OUT 5
// The isolate was killed at the task's memory limit.
#define ISOJIT_FAILURE_OUT_OF_MEMORY 6
// The isolate was killed for sending nonsense.
#define ISOJIT_FAILURE_PROTOCOL 7

// How an attempt ended without code.
typedef struct isojit_failure {
  uint32_t struct_size;
  isojit_failure_kind kind;
  // 1 for a bailout that would happen again.
  uint32_t permanent;
  // In an event, 1 if a retry follows.
  uint32_t will_retry;
  const char *reason;
  size_t reason_length;
  // In an event, for `isojit_compilation_trace`. It is 0 if there is none.
  struct isojit_compiler_handle trace;
  // 1 if its kind is an expected way to give no code, rather than a defect.
  uint32_t bailout;
  uint32_t reserved;
} isojit_failure;

// One step of a compilation. Fields that do not belong to its kind are 0.
typedef struct isojit_event {
  uint32_t struct_size;
  isojit_event_kind kind;
  // Tier finished.
  isojit_stage stage;
  // Dequeued.
  isojit_dequeue_reason dequeue_reason;
  // Tier finished and success: for `isojit_compilation_node_types`. It is 0 if there is no graph.
  struct isojit_compiler_handle graph;
  uint64_t node_count;
  // Success, if the compiler gave figures.
  const struct isojit_result_data *result;
  // Failure.
  const struct isojit_failure *failure;
  // Queued: the tasks that waited then, this one included.
  uint64_t queue_length;
  // Started: the task's time in the queue.
  uint64_t waited_ns;
  // Phase: the name of the pass.
  const char *phase;
  size_t phase_length;
  // Success and failure, if the tree was collected: for `isojit_compilation_expansion`.
  uint64_t expansion_count;
} isojit_event;

// Hears about compilations. Calls for one task never overlap.
typedef struct isojit_listener {
  uint32_t struct_size;
  // `1u << kind` for each event that it wants. 0 means all from queued to retry but phase.
  uint32_t events;
  void *data;
  isojit_finalise_fn finalise;
  void (*on_event)(void *data,
                   struct isojit_compilation compilation,
                   const struct isojit_event *event);
  // `ISOJIT_LISTENER_` bits.
  uint32_t flags;
  uint32_t reserved;
} isojit_listener;

// An `ISOJIT_LOG_` number.
typedef uint32_t isojit_log_level;
// Something of the host's own went wrong.
#define ISOJIT_LOG_ERROR 1
// Something was contained, such as a crash or a failed start.
#define ISOJIT_LOG_WARNING 2
// Only from a pool: one host's failure, of which that host is told as well.
#define ISOJIT_LOG_INFO 3

// Takes one of the library's messages.
typedef void (*isojit_log_fn)(void *data, isojit_log_level level, const char *message, size_t length);

// Takes some text or bytes, which are valid until it returns.
typedef void (*isojit_write_fn)(void *data, const char *bytes, size_t length);

// An `ISOJIT_FAULT_` number. A thread isolate takes only the first three.
typedef uint32_t isojit_fault;
// A temporary bailout.
#define ISOJIT_FAULT_BAILOUT 1
// A permanent bailout.
#define ISOJIT_FAULT_PERMANENT_BAILOUT 2
// A panic. A C compiler sees its call fail with `ISOJIT_ERROR_INTERNAL`.
#define ISOJIT_FAULT_PANIC 3
// Death by SIGSEGV.
#define ISOJIT_FAULT_SEGV 4
// Death by SIGABRT.
#define ISOJIT_FAULT_ABORT 5
// An exit with status 1.
#define ISOJIT_FAULT_EXIT 6
// Sleep without end.
#define ISOJIT_FAULT_HANG 7
// Allocation until the memory limit, which must be set.
#define ISOJIT_FAULT_OOM 8

// A client's state at one moment.
typedef struct isojit_stats {
  uint32_t struct_size;
  // Isolates that are up, the spare included.
  uint32_t isolates;
  // Tasks whose start has not been heard.
  uint64_t queued;
  // Tasks between their start and their last event.
  uint64_t running;
  // Isolates that have ever come up.
  uint64_t isolates_started;
  // Handles that either side has lent and not released.
  uint64_t live_handles;
  // Bytes of output that the output callback was too slow for.
  uint64_t output_dropped;
  // Graphs that a dump sink did not get, once for each sink.
  uint64_t dumps_lost;
  // Isolates that have ever come up in the sandbox.
  uint64_t isolates_confined;
  // Tasks whose outcome was in the cache.
  uint64_t cache_hits;
  // Tasks that were looked up there in vain.
  uint64_t cache_misses;
  // Entries that could not be read or written. The first is logged.
  uint64_t cache_errors;
  // Hits that ended differently under `ISOJIT_CACHE_CHECK_HITS`.
  uint64_t cache_differences;
} isojit_stats;

// The handle through which a callback answers or refuses.
typedef struct isojit_reply {
  uint64_t bits;
} isojit_reply;

// A compiler's code: opaque bytes, which the isolate can no longer change.
typedef struct isojit_code {
  uint32_t struct_size;
  // The sealed file that holds the bytes, or -1. It is the library's: duplicate it to keep it.
  int descriptor;
  const void *bytes;
  size_t length;
} isojit_code;

// The runtime's object behind a task.
typedef struct isojit_compilable {
  uint32_t struct_size;
  uint32_t reserved;
  void *data;
  isojit_finalise_fn finalise;
  // Answers the compiler through `reply`, by default with no bytes. It may take its time: the
  // deadline does not run meanwhile. If it is null, queries are refused for good.
  void (*query)(void *data,
                struct isojit_compilation compilation,
                uint32_t kind,
                const void *question,
                size_t length,
                struct isojit_reply reply);
  // Installs the code, before listeners hear of the success. A refusal through `reply` makes a
  // bailout instead. Cancelled code never comes here. It may be null.
  void (*install)(void *data,
                  struct isojit_compilation compilation,
                  const struct isojit_code *code,
                  struct isojit_reply reply);
} isojit_compilable;

// The handle of an object that the runtime lent to a task. It can travel inside requests, questions,
// answers and code, and is valid until the task's last event.
typedef struct isojit_client_handle {
  uint64_t bits;
} isojit_client_handle;

// Hears that a task has resolved. `ticket` is lent until it returns, and must not be freed.
typedef void (*isojit_resolved_fn)(void *data, const struct isojit_ticket *ticket);

// One string of a list. It is a pointer and a length, and never grows.
typedef struct isojit_string {
  const char *text;
  size_t length;
} isojit_string;

// What a task cost, and what it left behind. Times are summed over its attempts. A figure that is not
// known is -1, and a text that there is not is null.
typedef struct isojit_summary {
  uint32_t struct_size;
  // 1 if the outcome came from the cache.
  uint32_t cached;
  // From the submit until the compiler began, or until the task left the queue.
  uint64_t queue_ns;
  // From then until the compiler gave its outcome, or died.
  uint64_t wall_ns;
  // Of all of the isolate's threads. It needs `ISOJIT_OPTION_DETAILED_SUMMARIES`.
  int64_t cpu_ns;
  // Counted as for the memory limit. It needs that option too, and a process isolate.
  int64_t peak_memory;
  // The first failure's. For an isolate that died it is its last output. The backtrace of an error is
  // there only with that option or a bundle.
  const char *trace;
  size_t trace_length;
  // The folder of the bundle that the failure left.
  const char *bundle;
  size_t bundle_length;
  // What the compiler gave to `isojit_job_warn` in the last attempt.
  const struct isojit_string *warnings;
  size_t warning_count;
  // Each phase's name and its wall time, in the order of their first runs. They need that option.
  const struct isojit_string *phase_names;
  const uint64_t *phase_ns;
  size_t phase_count;
  // The phase in which the first failure happened, unless that was a bailout.
  const char *failed_phase;
  size_t failed_phase_length;
} isojit_summary;

// Facts about a compilation.
typedef struct isojit_compilation_info {
  uint32_t struct_size;
  uint32_t tier;
  // No other task of this process has it.
  uint64_t id;
  const char *name;
  size_t name_length;
  // 1, or 2 from the retry event on.
  uint32_t attempt;
  // The index of the isolate that runs the attempt, or -1.
  int32_t isolate;
  // That isolate's process id, or 0.
  uint32_t pid;
  uint32_t reserved;
  // When the event happened, in Unix time.
  uint64_t time_ns;
  // From the attempt's start to the event. Before that, from the task's submission.
  uint64_t elapsed_ns;
  // The `data` of the task's compilable, or null.
  void *compilable;
  // The client's id in logs and dumps.
  const char *ecid;
  size_t ecid_length;
  // 1 if its outcome comes from the cache, which is known from the started event on. It then has no
  // isolate, and no lazy values.
  uint64_t cached;
} isojit_compilation_info;

// An `ISOJIT_NAME_FORM_` number: how node types are spelled.
typedef uint32_t isojit_name_form;
// Short, such as "iadd".
#define ISOJIT_NAME_FORM_SIMPLE 1
// In full, such as "clif.iadd.i64".
#define ISOJIT_NAME_FORM_QUALIFIED 2

// An `ISOJIT_ACTION_` number: what a client does about a failure that is not a bailout.
typedef uint32_t isojit_failure_action;
// Nothing.
#define ISOJIT_ACTION_SILENT 1
// It logs one message. This is the default.
#define ISOJIT_ACTION_PRINT 2
// It writes a bundle and, unless a limit was hit, tries once more with every dump on. While dumps
// are already on, it only logs.
#define ISOJIT_ACTION_DIAGNOSE 3

// An `ISOJIT_DUMP_FORMAT_` number.
typedef uint32_t isojit_dump_format;
// Salver trace events: JSON, one object a line.
#define ISOJIT_DUMP_FORMAT_SALVER 1
// BGV 7.0, for IdealGraphVisualizer and Seafoam.
#define ISOJIT_DUMP_FORMAT_BGV 2

// An `ISOJIT_REPLAYED_` number.
typedef uint32_t isojit_replayed;
// It failed as it did before.
#define ISOJIT_REPLAYED_SAME_FAILURE 1
// It compiled.
#define ISOJIT_REPLAYED_SUCCESS 2
// It failed in another way.
#define ISOJIT_REPLAYED_OTHER_FAILURE 3
// The compiler asked something that it had not asked before.
#define ISOJIT_REPLAYED_UNRECORDED_QUERY 4

// An `ISOJIT_SANDBOX_` number.
typedef uint32_t isojit_sandbox;
// An isolate has its host's rights and environment. This is the default.
#define ISOJIT_SANDBOX_OFF 1
// An isolate is confined as far as it can be, and a warning tells what is lacking.
#define ISOJIT_SANDBOX_BEST_EFFORT 2
// An isolate that cannot be wholly confined does not start.
#define ISOJIT_SANDBOX_REQUIRED 3

// A folder of compiled code, which any number of clients and processes can share. With it you promise
// that the compiler is deterministic, and that its queries bear repeating. Only `folder` is required.
typedef struct isojit_cache {
  uint32_t struct_size;
  uint32_t flags;
  // It is made for its owner alone. One that others can write is refused.
  const char *folder;
  size_t folder_length;
  // About the most bytes that it may take, from 64 KiB up. 0 is 1 GiB.
  uint64_t size;
  // A name that changes whenever the compiler or a library of it does. Without it the client
  // looks at those itself. That cannot be done for a pool, a thread or a script, and it then does not start.
  const char *build_name;
  size_t build_name_length;
  // Further files of the build, such as plug-ins that the compiler loads.
  const struct isojit_string *depends_on;
  size_t depends_on_count;
  // It is added to every key, and stands for whatever else the code depends on.
  const void *salt;
  size_t salt_length;
  // Globs for the absolute paths of files on which the code does not depend, although the compiler reads
  // them. With `*` the compiler is not watched at all, and may also run other programs.
  const struct isojit_string *ignore_reads;
  size_t ignore_reads_count;
} isojit_cache;

// An `ISOJIT_CACHE_USE_` number: how a task uses its client's cache.
typedef uint32_t isojit_cache_use;
// Its name is a part of the key, since the compiler can read it. This is the default.
#define ISOJIT_CACHE_USE_WITH_NAME 1
// Its name does not change the code.
#define ISOJIT_CACHE_USE_WITHOUT_NAME 2
// It is neither looked up nor kept.
#define ISOJIT_CACHE_USE_OFF 3

// What a cache's folder holds.
typedef struct isojit_cache_usage {
  uint32_t struct_size;
  uint32_t reserved;
  uint64_t entries;
  // On the disk.
  uint64_t bytes;
} isojit_cache_usage;

// An `ISOJIT_RECORD_` number.
typedef uint32_t isojit_record_kind;
// Only whether a null or an exception was seen.
#define ISOJIT_RECORD_BIT 1
// Executions.
#define ISOJIT_RECORD_COUNTER 2
// An unconditional jump.
#define ISOJIT_RECORD_JUMP 3
// A branch, taken or not.
#define ISOJIT_RECORD_BRANCH 4
// A switch.
#define ISOJIT_RECORD_SWITCH 5
// The types that reach a check.
#define ISOJIT_RECORD_TYPE_CHECK 6
// Calls, with their receivers' types and their targets.
#define ISOJIT_RECORD_CALL 7

// One record of a layout. It is an array's element, and never grows.
typedef struct isojit_record_layout {
  uint32_t position;
  // From 0 to 255, so that one instruction can profile several operands.
  uint32_t slot;
  isojit_record_kind kind;
  // A switch's cases, besides its default.
  uint32_t cases;
} isojit_record_layout;

// Describes a method's profile.
typedef struct isojit_profile_layout {
  uint32_t struct_size;
  uint32_t code_size;
  // In any order.
  const struct isojit_record_layout *records;
  size_t record_count;
  // How many types a record tells apart. 0 means 8.
  uint16_t type_rows;
  // How many methods a call tells apart. 0 means 8.
  uint16_t method_rows;
  // At how many positions without a record an exception can be noted. 0 means 4.
  uint16_t extra_exceptions;
  uint16_t reserved;
} isojit_profile_layout;

// One call that a compiler expanded, or the root. What is not known is 0 or null.
typedef struct isojit_expansion {
  uint32_t struct_size;
  // The number of the expansion that has the call, or 0 for a root. They are numbered from 1, so
  // each is one more than in Rust and in the event log.
  uint32_t parent;
  // The call's position in the parent.
  uint32_t position;
  // The callee's line.
  uint32_t line;
  // The call's line, in the parent's file.
  uint32_t call_line;
  uint32_t reserved;
  const char *name;
  size_t name_length;
  const char *class_name;
  size_t class_name_length;
  const char *file;
  size_t file_length;
  // The receiver's type, if the receiver is a known constant.
  const char *receiver;
  size_t receiver_length;
} isojit_expansion;

// An `ISOJIT_POOL_OPTION_` number. Times are nanoseconds, and switches are 0 or 1.
typedef uint32_t isojit_pool_option;
// The most isolates at once, from 1 to 256. The default is the number of cores.
#define ISOJIT_POOL_OPTION_ISOLATES 1
// So many isolates are started at once, and stay however idle the pool is. The default is 0.
#define ISOJIT_POOL_OPTION_WARM 2
// The most hosts that may wait for an isolate. Further ones are refused. The default is 4,096.
#define ISOJIT_POOL_OPTION_WAITING_HOSTS 3
// The bytes at which an isolate is killed, whatever its host allows. The default is `ISOJIT_UNLIMITED`.
#define ISOJIT_POOL_OPTION_MEMORY_LIMIT 4
// Replace an isolate after this many tasks, of all hosts together.
#define ISOJIT_POOL_OPTION_RECYCLE_AFTER_TASKS 5
// Replace an isolate that holds more bytes between tasks. The default is three quarters of the memory limit.
#define ISOJIT_POOL_OPTION_RECYCLE_ABOVE_MEMORY 6
// While others wait, a host begins no task once it has had its isolate for this long. The default is 10 ms.
#define ISOJIT_POOL_OPTION_TIME_SLICE 7
// While others wait, a host loses its isolate once it has been stopped for this long, or has left the
// compiler waiting. Its task ends as a temporary bailout. The default is 1 s.
#define ISOJIT_POOL_OPTION_STALL_LIMIT 8
// How long a compiler gets to give up the task of a host that has gone. The default is 50 ms.
#define ISOJIT_POOL_OPTION_CANCEL_GRACE 9
// How long an isolate gets to start and make its compiler. The default is 30 s.
#define ISOJIT_POOL_OPTION_START_TIMEOUT 10
// An isolate exits after this long without a host, unless it is kept warm. The default is 60 s.
#define ISOJIT_POOL_OPTION_IDLE_TIMEOUT 11
// Have this process adopt what its isolates leave behind. The pool then reaps EVERY child of the
// process, so it suits a process that has no others.
#define ISOJIT_POOL_OPTION_ADOPT_ORPHANS 12

// Facts about a view.
typedef struct isojit_view_info {
  uint32_t struct_size;
  uint32_t code_size;
  uint64_t invocations;
  uint64_t back_edges;
  // How often it has had to answer unknown for an exception.
  uint64_t unknown_exceptions;
  uint32_t mature;
  uint32_t reserved;
} isojit_view_info;

// What is known of a site. -1 is none or unknown.
typedef struct isojit_site_info {
  uint32_t struct_size;
  uint32_t reserved;
  // It stops at INT64_MAX.
  int64_t execution_count;
  double branch_probability;
  int32_t null_seen;
  int32_t exception_seen;
} isojit_site_info;

// A type or a method that a site has seen. It is an array's element, and never grows.
typedef struct isojit_row {
  uint64_t id;
  double probability;
} isojit_row;

// An `ISOJIT_CODE_` number: which code's deoptimisations to count.
typedef uint32_t isojit_code_kind;
#define ISOJIT_CODE_NORMAL 1
#define ISOJIT_CODE_ON_STACK_REPLACEMENT 2
#define ISOJIT_CODE_BOTH 3

// The handle of one attempt at a task. Once the task is cancelled, the calls that report or ask return
// `ISOJIT_ERROR_CANCELLED`. Suppliers cannot use it.
typedef struct isojit_job {
  uint64_t bits;
} isojit_job;

// A compiler. An isolate gives it one job at a time.
typedef struct isojit_compiler {
  uint32_t struct_size;
  uint32_t reserved;
  void *data;
  isojit_finalise_fn finalise;
  // Compiles the job's request, and ends with `isojit_job_succeed` or `isojit_job_fail`. If it just
  // returns after a job call failed, the job fails in that way: cancelled, say, or refused.
  void (*compile)(void *state, struct isojit_job job);
  // Returns a fresh isolate's `state`, made from the client's setup bytes. A refusal through `reply`
  // fails the isolate's start. If it is null, the state is `data`.
  void *(*create)(void *data, const void *setup, size_t length, struct isojit_reply reply);
  // Frees what `create` returned, when an isolate leaves in good order. It may be null.
  isojit_finalise_fn destroy;
  // Names this build, in up to 1,024 bytes: see `isojit_builder_identity`.
  const char *identity;
  size_t identity_length;
} isojit_compiler;

// The handle through which a supplier gives its strings.
typedef struct isojit_supply {
  uint64_t bits;
} isojit_supply;

// Facts about a job.
typedef struct isojit_job_info {
  uint32_t struct_size;
  uint32_t tier;
  // The compilation's id, as listeners see it.
  uint64_t id;
  const char *name;
  size_t name_length;
  const void *request;
  size_t request_length;
  // 1, or 2 for a retry.
  uint32_t attempt;
  // `ISOJIT_JOB_` bits.
  uint32_t flags;
} isojit_job_info;

// A compiler's IR, as listeners can ask about it.
typedef struct isojit_graph {
  uint32_t struct_size;
  uint32_t reserved;
  uint64_t node_count;
  void *data;
  // A supplier of one string a node, in graph order. It may be null.
  isojit_status (*node_types)(void *data, isojit_name_form form, struct isojit_supply supply);
} isojit_graph;

// Works out a lazy value, and pushes it to `supply`. It runs only if a listener asks, inside the job
// call that was given it. Any status but `ISOJIT_OK` is an error for that listener.
typedef isojit_status (*isojit_supplier_fn)(void *data, struct isojit_supply supply);

// A compiler's result, as listeners can ask about it.
typedef struct isojit_code_info {
  uint32_t struct_size;
  uint32_t reserved;
  // It may be null.
  const struct isojit_result_data *figures;
  void *data;
  // A supplier of one reason an infopoint. It may be null.
  isojit_supplier_fn infopoints;
} isojit_code_info;

// Why a compiler has no code.
typedef struct isojit_compile_error {
  uint32_t struct_size;
  // `ISOJIT_FAILURE_BAILOUT` or `ISOJIT_FAILURE_ERROR`.
  isojit_failure_kind kind;
  const char *reason;
  size_t reason_length;
  // Not 0 for a bailout that would happen again.
  uint32_t permanent;
  uint32_t reserved;
  void *data;
  // A supplier of an error's stack trace. It may be null.
  isojit_supplier_fn trace;
} isojit_compile_error;

// The method that a scope is about.
typedef struct isojit_scope_method {
  uint32_t struct_size;
  uint32_t reserved;
  const char *class_name;
  size_t class_name_length;
  const char *name;
  size_t name_length;
  // Words such as "public static".
  const char *modifiers;
  size_t modifiers_length;
  // Its bytecode, or null.
  const void *code;
  size_t code_length;
} isojit_scope_method;

// The handle of a graph that is being built. A flawed one, say with an edge to no node, is left out
// with a warning.
typedef struct isojit_dump {
  uint64_t bits;
} isojit_dump;

// Builds a graph. It runs only if graphs are being dumped, and cannot use the job.
typedef void (*isojit_build_fn)(void *data, struct isojit_dump dump);

// An `ISOJIT_CATEGORY_` number: a node's part in control flow.
typedef uint32_t isojit_category;
#define ISOJIT_CATEGORY_FLOATING 0
#define ISOJIT_CATEGORY_CONTROL_SINK 1
#define ISOJIT_CATEGORY_CONTROL_SPLIT 2
#define ISOJIT_CATEGORY_MERGE 3
#define ISOJIT_CATEGORY_BEGIN 4
#define ISOJIT_CATEGORY_END 5
#define ISOJIT_CATEGORY_FIXED 6
#define ISOJIT_CATEGORY_STATE 7
#define ISOJIT_CATEGORY_PHI 8
#define ISOJIT_CATEGORY_PROXY 9

// An `ISOJIT_MEMBER_` number.
typedef uint32_t isojit_member_kind;
#define ISOJIT_MEMBER_PROPERTY 1
#define ISOJIT_MEMBER_INPUT 2
#define ISOJIT_MEMBER_INPUT_LIST 3
#define ISOJIT_MEMBER_SUCCESSOR 4
#define ISOJIT_MEMBER_SUCCESSOR_LIST 5

// A port or a declared property of a class. It is an array's element, and never grows.
typedef struct isojit_member {
  const char *name;
  size_t name_length;
  // A property's type, or what an input is for, such as "Value".
  const char *type_name;
  size_t type_name_length;
  isojit_member_kind kind;
  uint32_t reserved;
} isojit_member;

// A kind of node.
typedef struct isojit_node_class {
  uint32_t struct_size;
  isojit_category category;
  const char *name;
  size_t name_length;
  const char *qualified_name;
  size_t qualified_name_length;
  const struct isojit_member *members;
  size_t member_count;
} isojit_node_class;

// An `ISOJIT_PROPERTY_` number.
typedef uint32_t isojit_property_kind;
#define ISOJIT_PROPERTY_NULL 0
// In `integer`.
#define ISOJIT_PROPERTY_BOOL 1
// In `integer`.
#define ISOJIT_PROPERTY_INTEGER 2
// In `real`.
#define ISOJIT_PROPERTY_FLOAT 3
// `length` bytes at `items`.
#define ISOJIT_PROPERTY_TEXT 4
// `length` bytes at `items`.
#define ISOJIT_PROPERTY_BYTES 5
// `length` properties at `items`, whose names are ignored.
#define ISOJIT_PROPERTY_LIST 6
// `length` properties at `items`.
#define ISOJIT_PROPERTY_MAP 7

// A named value. Lists and maps may nest 32 deep. It is an array's element, and never grows.
typedef struct isojit_property {
  const char *name;
  size_t name_length;
  isojit_property_kind kind;
  uint32_t reserved;
  const void *items;
  size_t length;
  int64_t integer;
  double real;
} isojit_property;

// Gives an attachment's bytes through `isojit_reply_append`. It cannot use the job.
typedef void (*isojit_attachment_fn)(void *data, struct isojit_reply reply);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// This executable again, without arguments. It must have called `isojit_serve_if_isolate`.
isojit_status isojit_isolate_current_exe(struct isojit_isolate **isolate);

// Another program, which calls `isojit_serve_if_isolate`. A name without a slash is looked up in PATH.
isojit_status isojit_isolate_command(const char *program,
                                     size_t length,
                                     struct isojit_isolate **isolate);

// Isolates that are borrowed from the pool whose socket is at `path`, for as long as there is work. The
// host then has no child process. The pool must be its own user's or root's. The pool decides how its
// isolates are started and confined, so `isojit_builder_sandbox` only says what the client needs.
isojit_status isojit_isolate_pool(const char *path,
                                  size_t length,
                                  struct isojit_isolate **isolate);

// Trusts a pool of this user's too. The host runs whatever code that pool returns.
isojit_status isojit_isolate_pool_user(struct isojit_isolate *isolate, uint32_t user);

// Uses the process `own` while this pool or command cannot be used, and ends it once that can again. A relay
// cannot be used while its cluster is away. `own` is copied.
isojit_status isojit_isolate_fall_back_to(struct isojit_isolate *isolate,
                                          const struct isojit_isolate *own);

// Adds an argument for the process.
isojit_status isojit_isolate_arg(struct isojit_isolate *isolate,
                                 const char *argument,
                                 size_t length);

// Sets an environment variable for the process.
isojit_status isojit_isolate_env(struct isojit_isolate *isolate,
                                 const char *name,
                                 size_t name_length,
                                 const char *value,
                                 size_t value_length);

// Sets the process's working directory.
isojit_status isojit_isolate_current_dir(struct isojit_isolate *isolate,
                                         const char *path,
                                         size_t length);

// Frees the description. Builders and clients that were made from it are not affected.
void isojit_isolate_free(struct isojit_isolate *isolate);

// Begins to configure a client whose compilers run in `isolate`.
isojit_status isojit_builder_new(const struct isojit_isolate *isolate,
                                 struct isojit_builder **builder);

// Sets an option. Values that cannot work are an error of `isojit_client_start`.
isojit_status isojit_builder_set(struct isojit_builder *builder,
                                 isojit_option option,
                                 uint64_t value);

// Sets the configuration bytes from which each fresh isolate makes its compiler.
isojit_status isojit_builder_setup(struct isojit_builder *builder,
                                   const void *setup,
                                   size_t length);

// Sets the identity that isolates must have. By default it is the first one's.
isojit_status isojit_builder_identity(struct isojit_builder *builder,
                                      const char *identity,
                                      size_t length);

// Adds a listener for every task. Listeners run in the order in which they were added.
isojit_status isojit_builder_listener(struct isojit_builder *builder,
                                      const struct isojit_listener *listener);

// Sets where the library's messages go. Without this it says nothing.
isojit_status isojit_builder_log(struct isojit_builder *builder,
                                 isojit_log_fn log,
                                 void *data,
                                 isojit_finalise_fn finalise);

// Passes on what isolates print. If `write` falls 4 MiB behind, output is dropped and counted.
isojit_status isojit_builder_output(struct isojit_builder *builder,
                                    isojit_write_fn write,
                                    void *data,
                                    isojit_finalise_fn finalise);

// Has the isolate really commit `fault` just after the front-end tier event of tasks called `name`,
// or of all if that is "*". If `once` is not 0, second attempts are spared.
isojit_status isojit_builder_crash_at(struct isojit_builder *builder,
                                      const char *name,
                                      size_t length,
                                      isojit_fault fault,
                                      uint32_t once);

// Frees a builder, whether or not it has started a client.
void isojit_builder_free(struct isojit_builder *builder);

// Starts a client and, unless they start lazily, waits until its isolates are ready. Whether that
// works or not, the builder is spent: it can only be freed.
isojit_status isojit_client_start(struct isojit_builder *builder, struct isojit_client **client);

// Queues a task. It never blocks and runs no callback. On success the task is spent, and can only
// be freed; on an error it is as it was. `ticket` may be null, if you do not want one.
isojit_status isojit_client_submit(const struct isojit_client *client,
                                   struct isojit_task *task,
                                   struct isojit_ticket **ticket);

// In manual dispatch, runs the callbacks that are due, and returns without waiting for more.
isojit_status isojit_client_poll(const struct isojit_client *client);

// In manual dispatch, gives the descriptor that is readable when `isojit_client_poll` is due. It is
// the client's, for as long as that lives: only watch it.
isojit_status isojit_client_descriptor(const struct isojit_client *client, int *descriptor);

// Fills `stats`.
isojit_status isojit_client_stats(const struct isojit_client *client, struct isojit_stats *stats);

// Refuses new tasks, gives the unfinished ones `drain_ns` to finish, cancels the rest, and ends the
// isolates and the library's threads. Every ticket is then resolved.
isojit_status isojit_client_shutdown(const struct isojit_client *client, uint64_t drain_ns);

// Shuts the client down without draining, and frees it. Its listeners are finalised once its tickets
// are freed too. In a forked child it only forgets the client.
void isojit_client_free(struct isojit_client *client);

// A task of tier 1 and priority 0. The request is opaque to isojit.
isojit_status isojit_task_new(const char *name,
                              size_t name_length,
                              const void *request,
                              size_t request_length,
                              struct isojit_task **task);

// Adds to the request, such as a handle from `isojit_task_lend`.
isojit_status isojit_task_append(struct isojit_task *task, const void *request, size_t length);

// Sets the tier, whose meaning is between the runtime and its compiler.
isojit_status isojit_task_tier(struct isojit_task *task, uint32_t tier);

// Adds an input that is at hand. See `isojit_task_after`.
isojit_status isojit_task_input(struct isojit_task *task, const void *input, size_t length);

// Sets the priority. Higher runs first.
isojit_status isojit_task_priority(struct isojit_task *task, int32_t priority);

// Replaces `ISOJIT_OPTION_DEADLINE` for this task.
isojit_status isojit_task_deadline(struct isojit_task *task, uint64_t deadline_ns);

// Replaces `ISOJIT_OPTION_CPU_LIMIT` for this task.
isojit_status isojit_task_cpu_limit(struct isojit_task *task, uint64_t limit_ns);

// Replaces `ISOJIT_OPTION_MEMORY_LIMIT` for this task.
isojit_status isojit_task_memory_limit(struct isojit_task *task, uint64_t limit_bytes);

// Sets the runtime's object behind the task. It is finalised after the task's last event.
isojit_status isojit_task_compilable(struct isojit_task *task,
                                     const struct isojit_compilable *compilable);

// Adds a listener for this task alone. It runs after the client's.
isojit_status isojit_task_listener(struct isojit_task *task,
                                   const struct isojit_listener *listener);

// Lends `object` until the task's last event. `type_id` is any number: resolving must name the same.
isojit_status isojit_task_lend(struct isojit_task *task,
                               uint32_t type_id,
                               void *object,
                               isojit_finalise_fn finalise,
                               struct isojit_client_handle *handle);

// Frees a task. If it was submitted, it runs on.
void isojit_task_free(struct isojit_task *task);

// Gives 1 if this process can allocate and write so many more bytes just now, and otherwise 0. Ask before you copy large code:
// in a container the allocation succeeds, and the kernel kills whoever writes to it.
uint32_t isojit_has_room_for(size_t bytes);

// The compilation's id, as listeners see it, or 0 for a null ticket.
uint64_t isojit_ticket_id(const struct isojit_ticket *ticket);

// Waits up to `timeout_ns`, which may be `ISOJIT_UNLIMITED`, and then is `isojit_ticket_check`. In
// manual dispatch it runs callbacks meanwhile.
isojit_status isojit_ticket_wait(const struct isojit_ticket *ticket,
                                 uint64_t timeout_ns,
                                 struct isojit_code *code);

// Like `isojit_ticket_wait`, but returns `ISOJIT_ERROR_INTERRUPTED` once a signal's handler has run on
// this thread, with or without `SA_RESTART`. The task goes on.
isojit_status isojit_ticket_wait_interruptible(const struct isojit_ticket *ticket,
                                               uint64_t timeout_ns,
                                               struct isojit_code *code);

// Has `resolved` called once, even if you free the ticket first. It is a callback like a listener, but
// if the ticket has already resolved, this call runs it.
isojit_status isojit_ticket_on_resolved(const struct isojit_ticket *ticket,
                                        isojit_resolved_fn resolved,
                                        void *data,
                                        isojit_finalise_fn finalise);

// Fills `summary`, or returns `ISOJIT_ERROR_PENDING`. What it points to lasts until the ticket is freed.
isojit_status isojit_ticket_summary(const struct isojit_ticket *ticket,
                                    struct isojit_summary *summary);

// Returns the task's outcome, or `ISOJIT_ERROR_PENDING`. On success it fills `code`, unless that is
// null, with bytes that last until the ticket is freed. It neither blocks nor runs callbacks.
isojit_status isojit_ticket_check(const struct isojit_ticket *ticket, struct isojit_code *code);

// Fills `failure` for a task that started and failed. Its reason lasts until the ticket is freed.
isojit_status isojit_ticket_failure(const struct isojit_ticket *ticket,
                                    struct isojit_failure *failure);

// Cancels the task. `done`, which may be null, gets 1 if its code will not be installed, and 0 if its
// outcome was already decided. A running compiler is asked to stop, and killed if it does not.
isojit_status isojit_ticket_cancel(const struct isojit_ticket *ticket,
                                   uint32_t *done);

// Like `isojit_ticket_cancel`, but a running compiler is killed at once, also after an earlier cancel. A
// thread isolate can only be asked.
isojit_status isojit_ticket_cancel_now(const struct isojit_ticket *ticket,
                                       uint32_t *done);

// Has `task` run once the task of `ticket` has succeeded, with that task's code as its next input. Both must be
// of one client. If that task has no code, this one is dequeued with the same error. The ticket may be freed.
isojit_status isojit_task_after(struct isojit_task *task,
                                const struct isojit_ticket *ticket);

// Changes the priority. `done`, which may be null, gets 0 if the task no longer waits.
isojit_status isojit_ticket_set_priority(const struct isojit_ticket *ticket,
                                         int32_t priority,
                                         uint32_t *done);

// Frees a ticket. Its task runs on.
void isojit_ticket_free(struct isojit_ticket *ticket);

// Fills `info`.
isojit_status isojit_compilation_describe(struct isojit_compilation compilation,
                                          struct isojit_compilation_info *info);

// Like `isojit_task_lend`, usually to put the handle in an answer.
isojit_status isojit_compilation_lend(struct isojit_compilation compilation,
                                      uint32_t type_id,
                                      void *object,
                                      isojit_finalise_fn finalise,
                                      struct isojit_client_handle *handle);

// Gives the object that was lent to this task under `handle`, with the same `type_id`.
isojit_status isojit_compilation_resolve(struct isojit_compilation compilation,
                                         struct isojit_client_handle handle,
                                         uint32_t type_id,
                                         void **object);

// Fetches one string a node of the event's graph, in graph order.
isojit_status isojit_compilation_node_types(struct isojit_compilation compilation,
                                            struct isojit_compiler_handle graph,
                                            isojit_name_form form,
                                            const struct isojit_string **strings,
                                            size_t *count);

// Fetches one reason an infopoint of the event's result.
isojit_status isojit_compilation_infopoints(struct isojit_compilation compilation,
                                            struct isojit_compiler_handle result,
                                            const struct isojit_string **strings,
                                            size_t *count);

// Fetches the event's trace: an error's stack trace, or a dead isolate's last output.
isojit_status isojit_compilation_trace(struct isojit_compilation compilation,
                                       struct isojit_compiler_handle trace,
                                       const char **text,
                                       size_t *length);

// Adds a listener that prints one aligned line a finished attempt, to a duplicate of `descriptor`.
isojit_status isojit_builder_trace(struct isojit_builder *builder, int descriptor);

// The same, for one task.
isojit_status isojit_task_trace(struct isojit_task *task, int descriptor);

// Writes to a duplicate of `descriptor`.
isojit_status isojit_event_log_new(int descriptor, struct isojit_event_log **log);

// Creates or replaces the file at `path`.
isojit_status isojit_event_log_create(const char *path,
                                      size_t length,
                                      struct isojit_event_log **log);

// Adds `log` as a listener.
isojit_status isojit_builder_event_log(struct isojit_builder *builder,
                                       const struct isojit_event_log *log);

// The same, for one task.
isojit_status isojit_task_event_log(struct isojit_task *task, const struct isojit_event_log *log);

// Returns the error that ended the log, if a write has failed. Compilations go on regardless.
isojit_status isojit_event_log_check(const struct isojit_event_log *log);

// Frees your reference. Clients that have the log go on writing it.
void isojit_event_log_free(struct isojit_event_log *log);

// Makes empty statistics. If `detailed` is not 0, they also fetch node types and infopoints for histograms.
isojit_status isojit_statistics_new(uint32_t detailed,
                                    struct isojit_statistics **statistics);

// Adds `statistics` as a listener.
isojit_status isojit_builder_statistics(struct isojit_builder *builder,
                                        const struct isojit_statistics *statistics);

// The same, for one task.
isojit_status isojit_task_statistics(struct isojit_task *task,
                                     const struct isojit_statistics *statistics);

// Gives how often they have heard an event.
isojit_status isojit_statistics_count(const struct isojit_statistics *statistics,
                                      isojit_event_kind event,
                                      uint64_t *count);

// Calls `write` with the statistics as a table.
isojit_status isojit_statistics_print(const struct isojit_statistics *statistics,
                                      isojit_write_fn write,
                                      void *data);

// Frees your reference.
void isojit_statistics_free(struct isojit_statistics *statistics);

// Sets what the client does about a failure that is not a bailout.
isojit_status isojit_builder_on_failure(struct isojit_builder *builder,
                                        isojit_failure_action action);

// Sets where bundles go, and the action to `ISOJIT_ACTION_DIAGNOSE`.
isojit_status isojit_builder_diagnostics(struct isojit_builder *builder,
                                         const char *directory,
                                         size_t length);

// Dumps graphs to new files in `directory`, one an isolate. It may be repeated.
isojit_status isojit_builder_dump(struct isojit_builder *builder,
                                  const char *directory,
                                  size_t length,
                                  isojit_dump_format format);

// Dumps graphs to a TCP listener at "HOST:PORT", or at the format's usual address if that is empty.
isojit_status isojit_builder_dump_to(struct isojit_builder *builder,
                                     const char *address,
                                     size_t length,
                                     isojit_dump_format format);

// Dumps only tasks whose names match `glob`, in which * is any text and ? any character.
isojit_status isojit_builder_dump_filter(struct isojit_builder *builder,
                                         const char *glob,
                                         size_t length);

// Reads a bundle's folder. A missing, cut or edited recording is `ISOJIT_ERROR_DAMAGED`.
isojit_status isojit_replay_open(const char *bundle, size_t length, struct isojit_replay **replay);

// Gives the identity of the compiler that failed, which lasts until the replay is freed. A replay may
// use another compiler, such as a repaired one.
isojit_status isojit_replay_identity(const struct isojit_replay *replay,
                                     const char **identity,
                                     size_t *length);

// Gives what the compiler is to compile, which lasts until the replay is changed or freed.
isojit_status isojit_replay_request(const struct isojit_replay *replay,
                                    const void **request,
                                    size_t *length);

// Replaces the request with a copy of this one, such as a smaller one. An error's reason then counts as the
// same if the first words of its first line are, leaving out numbers and the names of values and functions.
isojit_status isojit_replay_set_request(struct isojit_replay *replay,
                                        const void *request,
                                        size_t length);

// Has each run that fails leave a new bundle in `directory`.
isojit_status isojit_replay_set_diagnostics(struct isojit_replay *replay,
                                            const char *directory,
                                            size_t length);

// Runs the recording on the client that `builder` describes, which spends the builder. The setup, the
// limits and any injected fault are the recording's. `write`, which may be null, gets the outcome in words.
isojit_status isojit_replay_run(const struct isojit_replay *replay,
                                struct isojit_builder *builder,
                                isojit_replayed *outcome,
                                isojit_write_fn write,
                                void *data);

// Frees a replay.
void isojit_replay_free(struct isojit_replay *replay);

// Has each isolate confine itself once its compiler is made. It then cannot open or change files, reach
// a socket, run a program or touch another process, and such a call returns an error. It does not get
// the host's environment. A subverted compiler can still return bad code.
isojit_status isojit_builder_sandbox(struct isojit_builder *builder,
                                     isojit_sandbox sandbox);

// Lets a confined compiler read this file, or all that is in this folder. It may be repeated.
isojit_status isojit_builder_sandbox_read(struct isojit_builder *builder,
                                          const char *path,
                                          size_t length);

// Passes this variable of the host's on to a confined isolate. It may be repeated.
isojit_status isojit_builder_sandbox_env(struct isojit_builder *builder,
                                         const char *name,
                                         size_t length);

// Keeps outcomes in `cache`, and takes them from there instead of compiling. Isolates then start only at
// the first miss.
isojit_status isojit_builder_cache(struct isojit_builder *builder,
                                   const struct isojit_cache *cache);

// Says how a task uses its client's cache, if there is one.
isojit_status isojit_task_cache(struct isojit_task *task, isojit_cache_use how);

// Adds to a task's key in the cache, for what its code depends on and its request does not say.
isojit_status isojit_task_cache_salt(struct isojit_task *task, const void *salt, size_t length);

// Counts what a cache's folder holds.
isojit_status isojit_cache_count(const char *folder,
                                 size_t length,
                                 struct isojit_cache_usage *usage);

// Removes every entry, and says in `removed`, which may be null, what that was. Other files stay. Clients
// may be running.
isojit_status isojit_cache_clear(const char *folder,
                                 size_t length,
                                 struct isojit_cache_usage *removed);

// Reads every entry, and calls `write` once for each that cannot be used, with its file and the reason.
isojit_status isojit_cache_verify(const char *folder,
                                  size_t length,
                                  isojit_write_fn write,
                                  void *data);

// Waits until the cache has written what has been compiled. Only a process that may exit without freeing
// its client needs it.
isojit_status isojit_client_flush_cache(const struct isojit_client *client);

// A store of `capacity` bytes, from 8 KiB to 32 GiB, of which only what is used takes memory. `reasons`
// names up to 128 reasons for deoptimisation, numbered from 0. If it is null, they are JVMCI's 16.
isojit_status isojit_profile_store_new(size_t capacity,
                                       const struct isojit_string *reasons,
                                       size_t reason_count,
                                       struct isojit_profile_store **store);

// Sets when a profile with i invocations and b back edges is mature: if i >= invocations, if
// i >= least_invocations and i + b >= both, or if b >= back_edges. The defaults are 1000, 120, 3000 and 8000.
isojit_status isojit_profile_store_set_maturity(const struct isojit_profile_store *store,
                                                uint64_t invocations,
                                                uint64_t least_invocations,
                                                uint64_t both,
                                                uint64_t back_edges);

// Frees your reference. Its profiles and clients keep the store alive.
void isojit_profile_store_free(struct isojit_profile_store *store);

// Lets compilers read the profiles in `store`.
isojit_status isojit_builder_profiles(struct isojit_builder *builder,
                                      const struct isojit_profile_store *store);

// A new profile, with every count 0. A full store, or a profile of over 128 MiB, is
// `ISOJIT_ERROR_TOO_LARGE`.
isojit_status isojit_profile_new(const struct isojit_profile_store *store,
                                 const struct isojit_profile_layout *layout,
                                 struct isojit_profile **profile);

// The id by which compilers ask for it, or 0 for a null profile.
uint64_t isojit_profile_id(const struct isojit_profile *profile);

// Gives the method's counters, for `isojit_count_invocation` and `isojit_count_back_edge`. They stay
// in place until the profile is freed.
isojit_status isojit_profile_counters(const struct isojit_profile *profile,
                                      uint64_t **counters);

// Gives a record's counters, for the `isojit_count_` and `isojit_see_` helpers that suit its kind. They
// stay in place until the profile is freed.
isojit_status isojit_profile_record(const struct isojit_profile *profile,
                                    uint32_t position,
                                    uint32_t slot,
                                    uint64_t **record);

// Notes an exception at a position: in its record of slot 0, or else in the extra area.
isojit_status isojit_profile_see_exception(const struct isojit_profile *profile, uint32_t position);

// Counts a deoptimisation: of on-stack-replacement code if `on_stack_replacement` is not 0.
isojit_status isojit_profile_count_deoptimisation(const struct isojit_profile *profile,
                                                  uint32_t reason,
                                                  uint32_t on_stack_replacement);

// Empties the rows of a type that the runtime is freeing.
isojit_status isojit_profile_clear_type(const struct isojit_profile *profile, uint64_t id);

// Empties the rows of a method that the runtime is freeing.
isojit_status isojit_profile_clear_method(const struct isojit_profile *profile, uint64_t id);

// Frees a profile. Nothing may count in it after that.
void isojit_profile_free(struct isojit_profile *profile);

// The same view, for the runtime. A freed profile is `ISOJIT_ERROR_BAD_HANDLE`.
isojit_status isojit_profile_store_view(const struct isojit_profile_store *store,
                                        uint64_t id,
                                        struct isojit_view **view);

// Fills `expansion` with the one of this number, from 1 to the event's `expansion_count`.
isojit_status isojit_compilation_expansion(struct isojit_compilation compilation,
                                           uint32_t number,
                                           struct isojit_expansion *expansion);

// Calls `write` with the event's expansion tree as text. `style` is `ISOJIT_TREE_` bits.
isojit_status isojit_compilation_print_expansions(struct isojit_compilation compilation,
                                                  uint32_t style,
                                                  isojit_write_fn write,
                                                  void *data);

// Begins to configure a pool that listens at the socket `path`, and whose compilers run in `isolate`.
// That must be a process.
isojit_status isojit_pool_builder_new(const char *path,
                                      size_t length,
                                      const struct isojit_isolate *isolate,
                                      struct isojit_pool_builder **builder);

// Sets an option. Values that cannot work are an error of `isojit_pool_start`.
isojit_status isojit_pool_builder_set(struct isojit_pool_builder *builder,
                                      isojit_pool_option option,
                                      uint64_t value);

// Sets the setup of the first warm isolates. Later ones have that of the latest host.
isojit_status isojit_pool_builder_setup(struct isojit_pool_builder *builder,
                                        const void *setup,
                                        size_t length);

// As `isojit_builder_sandbox`, for the pool's isolates.
isojit_status isojit_pool_builder_sandbox(struct isojit_pool_builder *builder,
                                          isojit_sandbox sandbox);

// As `isojit_builder_sandbox_read`, for the pool's isolates.
isojit_status isojit_pool_builder_sandbox_read(struct isojit_pool_builder *builder,
                                               const char *path,
                                               size_t length);

// As `isojit_builder_sandbox_env`, for the pool's isolates.
isojit_status isojit_pool_builder_sandbox_env(struct isojit_pool_builder *builder,
                                              const char *name,
                                              size_t length);

// Lets hosts of this user connect, besides those of the pool's own. It may be repeated. Hosts share
// compilers, so they must trust each other.
isojit_status isojit_pool_builder_allow_user(struct isojit_pool_builder *builder, uint32_t user);

// Sets where the pool's messages go. `log` runs on a thread of its own. While it is 1,024 messages
// behind, further ones are dropped, and counted in the status.
// It must not free the pool.
isojit_status isojit_pool_builder_log(struct isojit_pool_builder *builder,
                                      isojit_log_fn log,
                                      void *data,
                                      isojit_finalise_fn finalise);

// Frees a builder, whether or not it has started a pool.
void isojit_pool_builder_free(struct isojit_pool_builder *builder);

// Takes the socket, and starts the pool's thread. A socket that a dead pool has left is replaced, and one
// at which a process listens is an error. Whether it works or not, the builder is spent.
isojit_status isojit_pool_start(struct isojit_pool_builder *builder,
                                struct isojit_pool **pool);

// Gives `write` the pool's status, as the JSON object that `isojitd status --json` prints.
isojit_status isojit_pool_status_json(const struct isojit_pool *pool,
                                      isojit_write_fn write,
                                      void *data);

// The same for the pool whose socket is at `path`, in whatever process it runs.
isojit_status isojit_pool_status_json_of(const char *path,
                                         size_t length,
                                         isojit_write_fn write,
                                         void *data);

// Gives up the socket at once, and lends no more. Running tasks get `drain_ns` to finish. It returns when
// the isolates have ended. A call from another thread can shorten the time.
isojit_status isojit_pool_shutdown(const struct isojit_pool *pool,
                                   uint64_t drain_ns);

// Shuts the pool down without draining, and frees it. In a forked child it only forgets the pool.
void isojit_pool_free(struct isojit_pool *pool);

// The library's version, such as "0.3.0", ending with a NUL.
const char *isojit_version(void);

// The message of this thread's last error, valid until its next one. It ends with a NUL. Its
// length without that goes to `length`, which may be null.
const char *isojit_error_message(size_t *length);

// Adds to a query's answer.
isojit_status isojit_reply_append(struct isojit_reply reply, const void *answer, size_t length);

// Says no: for good if `permanent` is not 0, and otherwise for now.
isojit_status isojit_reply_refuse(struct isojit_reply reply,
                                  uint32_t permanent,
                                  const char *reason,
                                  size_t length);

// Fills `info`.
isojit_status isojit_view_describe(const struct isojit_view *view, struct isojit_view_info *info);

// Makes it answer as if it were mature.
isojit_status isojit_view_force_mature(struct isojit_view *view);

// Fills `info`.
isojit_status isojit_view_site(const struct isojit_view *view,
                               uint32_t position,
                               uint32_t slot,
                               struct isojit_site_info *info);

// Gives how likely each case of a switch is, with the default last. `count` gets how many there are,
// which may be 0, and `probabilities` up to `capacity` of them.
isojit_status isojit_view_switch(const struct isojit_view *view,
                                 uint32_t position,
                                 uint32_t slot,
                                 double *probabilities,
                                 size_t capacity,
                                 size_t *count);

// Gives the types at a check or a call, the likeliest first, in the manner of `isojit_view_switch`.
// `not_recorded`, which may be null, gets the probability of one that found no row, or -1.
isojit_status isojit_view_types(const struct isojit_view *view,
                                uint32_t position,
                                uint32_t slot,
                                struct isojit_row *rows,
                                size_t capacity,
                                size_t *count,
                                double *not_recorded);

// Likewise gives a call's targets.
isojit_status isojit_view_methods(const struct isojit_view *view,
                                  uint32_t position,
                                  uint32_t slot,
                                  struct isojit_row *rows,
                                  size_t capacity,
                                  size_t *count,
                                  double *not_recorded);

// Gives the deoptimisations for a reason.
isojit_status isojit_view_deoptimisations(const struct isojit_view *view,
                                          uint32_t reason,
                                          isojit_code_kind code,
                                          uint64_t *count);

// Calls `write` with a line for each answer that it knows.
isojit_status isojit_view_print(const struct isojit_view *view, isojit_write_fn write, void *data);

// Frees a view.
void isojit_view_free(struct isojit_view *view);

// If a client started this process as an isolate, serves it with `compiler` and exits. Otherwise it
// finalises `compiler` and returns. Call it first in `main`.
isojit_status isojit_serve_if_isolate(const struct isojit_compiler *compiler);

// A thread of this process, for debuggers and for hosts that may not start processes. It survives
// no crash and has no limits. Several threads may use `compiler` at once, and the last to end may
// finalise it, which can be after the client is freed.
isojit_status isojit_isolate_thread(const struct isojit_compiler *compiler,
                                    struct isojit_isolate **isolate);

// Adds one string to a lazy value. Those of a trace are joined.
isojit_status isojit_supply_push(struct isojit_supply supply, const char *string, size_t length);

// Has the listener get an error with this reason, whatever the supplier then returns.
isojit_status isojit_supply_fail(struct isojit_supply supply, const char *reason, size_t length);

// Like `isojit_job_query`, for a supplier.
isojit_status isojit_supply_query(struct isojit_supply supply,
                                  uint32_t kind,
                                  const void *question,
                                  size_t question_length,
                                  const void **answer,
                                  size_t *answer_length);

// Fills `info`.
isojit_status isojit_job_describe(struct isojit_job job, struct isojit_job_info *info);

// Gives the input with this index, from 0, as `isojit_task_after` and `isojit_task_input` have added them. It
// lasts as long as the request. Past the last, `input` gets null.
isojit_status isojit_job_input(struct isojit_job job,
                               size_t index,
                               const void **input,
                               size_t *length);

// Returns `ISOJIT_ERROR_CANCELLED` if the task is cancelled. It is cheap: call it in long loops.
isojit_status isojit_job_check_cancelled(struct isojit_job job);

// Asks the task's compilable and waits. The answer lasts until the next query, or the callback's end.
// A refusal is `ISOJIT_ERROR_REFUSED` or `ISOJIT_ERROR_REFUSED_PERMANENTLY`, with its reason as the message.
isojit_status isojit_job_query(struct isojit_job job,
                               uint32_t kind,
                               const void *question,
                               size_t question_length,
                               const void **answer,
                               size_t *answer_length);

// Says that a pass begins. The last one is named if the isolate dies.
isojit_status isojit_job_phase(struct isojit_job job, const char *name, size_t length);

// Says that a stage has finished. It waits only if a listener may ask about `graph`, which may be null.
isojit_status isojit_job_tier_finished(struct isojit_job job,
                                       isojit_stage stage,
                                       const struct isojit_graph *graph);

// Ends the job with `code`, which reaches the runtime as opaque bytes. `graph` and `info` may be null.
isojit_status isojit_job_succeed(struct isojit_job job,
                                 const void *code,
                                 size_t length,
                                 const struct isojit_graph *graph,
                                 const struct isojit_code_info *info);

// Like `isojit_job_succeed`, for large code: the runtime maps the file instead of getting a copy. It must be
// from `memfd_create` with MFD_ALLOW_SEALING, with no shared writable mapping. The descriptor stays yours.
isojit_status isojit_job_succeed_with_file(struct isojit_job job,
                                           int descriptor,
                                           const struct isojit_graph *graph,
                                           const struct isojit_code_info *info);

// Ends the job without code.
isojit_status isojit_job_fail(struct isojit_job job, const struct isojit_compile_error *error);

// Ends the job without code, and the isolate with it, for a fatal error handler that may not return.
// It returns only if an argument is wrong. A thread isolate's thread is parked for good.
isojit_status isojit_job_fatal(struct isojit_job job,
                               const struct isojit_compile_error *error);

// Asks for a fresh isolate after this job, because this one's state can no longer be trusted.
isojit_status isojit_job_replace_isolate(struct isojit_job job);

// Opens a scope for the graphs that follow, such as a method or an inlined callee. `method` may be null.
isojit_status isojit_job_open_scope(struct isojit_job job,
                                    const char *name,
                                    size_t length,
                                    const struct isojit_scope_method *method);

// Closes the innermost scope. The job's end closes the rest.
isojit_status isojit_job_close_scope(struct isojit_job job);

// Dumps the graph that `build` makes, if graphs are being dumped.
isojit_status isojit_job_dump(struct isojit_job job,
                              const char *title,
                              size_t length,
                              isojit_build_fn build,
                              void *data);

// Adds a class, and gives its number.
isojit_status isojit_dump_class(struct isojit_dump dump,
                                const struct isojit_node_class *node_class,
                                uint32_t *number);

// Adds a node. Ids are below 2^31, and Seafoam wants one to be 0. `block` and `probability` are
// negative if it has none. Viewers show the property "label".
isojit_status isojit_dump_node(struct isojit_dump dump,
                               uint32_t id,
                               uint32_t class_number,
                               int32_t block,
                               double probability);

// Gives the last node a property.
isojit_status isojit_dump_property(struct isojit_dump dump, const struct isojit_property *property);

// Connects the last node's input or successor port of this name to a node, which may be added later.
isojit_status isojit_dump_edge(struct isojit_dump dump,
                               const char *port,
                               size_t length,
                               uint32_t node);

// Adds a block of the schedule, with its nodes and the blocks that follow it.
isojit_status isojit_dump_block(struct isojit_dump dump,
                                uint32_t id,
                                const uint32_t *nodes,
                                size_t node_count,
                                const uint32_t *successors,
                                size_t successor_count);

// Adds a warning to the task's summary, whether or not the job then succeeds. The first 256 are kept,
// each up to 4 KiB.
isojit_status isojit_job_warn(struct isojit_job job,
                              const char *warning,
                              size_t length);

// In a diagnostic attempt, adds a line to the bundle's retry.log.
isojit_status isojit_job_log(struct isojit_job job, const char *line, size_t length);

// In a diagnostic attempt, adds a file to the bundle. `supplier` runs only then.
isojit_status isojit_job_attach(struct isojit_job job,
                                const char *name,
                                size_t length,
                                isojit_attachment_fn supplier,
                                void *data);

// Reports a call that was expanded. `number`, which may be null, gets what its own calls name as their parent.
isojit_status isojit_job_expand(struct isojit_job job,
                                const struct isojit_expansion *expansion,
                                uint32_t *number);

// A view of any live profile in the client's store. It costs a copy, and never waits. A freed profile
// is `ISOJIT_ERROR_REFUSED`.
isojit_status isojit_job_profile(struct isojit_job job,
                                 uint64_t id,
                                 struct isojit_view **view);

// Notes the size of a method's IR, for later compilations in any isolate. The first `kind` of IR that a
// client hears of is the only one that it keeps: `kept`, which may be null, gets 0 for another.
isojit_status isojit_job_note_ir_size(struct isojit_job job,
                                      uint64_t profile,
                                      uint32_t kind,
                                      uint64_t size,
                                      uint32_t *kept);

// Gives the size that was last noted for a method under this `kind`, or -1.
isojit_status isojit_job_ir_size(struct isojit_job job,
                                 uint64_t profile,
                                 uint32_t kind,
                                 int64_t *size);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

// Counting. These take what isojit_profile_counters or isojit_profile_record gave, which they do not
// check. They take no lock and make no call: racing threads may lose a count, and nothing worse.
#define ISOJIT_LOAD_(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define ISOJIT_STORE_(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)

// Counts an execution of a counter or a jump, or a call.
static inline void isojit_count(uint64_t *record) {
  uint64_t count = ISOJIT_LOAD_(record);
  ISOJIT_STORE_(record, count + (count != UINT64_MAX));
}

static inline void isojit_count_invocation(uint64_t *counters) { isojit_count(counters); }

static inline void isojit_count_back_edge(uint64_t *counters) { isojit_count(counters + 1); }

static inline void isojit_count_branch(uint64_t *record, int taken) { isojit_count(record + !taken); }

// A switch's cases, or a record's type rows.
static inline uint64_t isojit_width_(const uint64_t *record) { return record[-3] >> 8 & 0xffffff; }

// Any number past the last case is the default.
static inline void isojit_count_case(uint64_t *record, uint32_t index) {
  isojit_count(record + (index < isojit_width_(record) ? index : isojit_width_(record)));
}

static inline void isojit_count_row_(uint64_t *overflow, uint64_t width, uint64_t id) {
  uint64_t *row, *vacant = overflow;
  if (id == 0) return;
  for (row = overflow + 1; row < overflow + 1 + 2 * width; row += 2) {
    uint64_t held = ISOJIT_LOAD_(row);
    if (held == id) {
      isojit_count(row + 1);
      return;
    }
    if (held == 0 && vacant == overflow) vacant = row;
  }
  if (vacant == overflow) {
    isojit_count(overflow);
  } else {
    ISOJIT_STORE_(vacant, id);
    ISOJIT_STORE_(vacant + 1, 1);
  }
}

// Counts a type at a check, or a call's receiver. The id is any number but 0.
static inline void isojit_count_type(uint64_t *record, uint64_t id) {
  isojit_count_row_(record + ((record[-3] & 0xff) == ISOJIT_RECORD_CALL), isojit_width_(record), id);
}

// Counts a call's target. The id is any number but 0.
static inline void isojit_count_method(uint64_t *record, uint64_t id) {
  isojit_count_row_(record + 2 + 2 * isojit_width_(record), record[-3] >> 32, id);
}

static inline void isojit_see_null(uint64_t *record) { ISOJIT_STORE_(record - 2, 1); }

static inline void isojit_see_exception(uint64_t *record) { ISOJIT_STORE_(record - 1, 1); }

// Calls `isojit_serve_if_isolate` before `main`, for a library or a test, which has no `main` of its own.
// Write it once in a program, outside any function, with a pointer to an `isojit_compiler`. It does not
// suit a library that is loaded with `dlopen`, since the isolate never loads that.
#define ISOJIT_REGISTER_COMPILER(compiler) \
  __attribute__((constructor)) static void isojit_serve_before_main_(void) { \
    (void)isojit_serve_if_isolate(compiler); \
  }

#endif  /* ISOJIT_H */
