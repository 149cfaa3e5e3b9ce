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
