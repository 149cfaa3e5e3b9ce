#include "complaints.h"

#include "../versions.h"
// The others need that one first.
#include <common/hashfn.h>
#include <utils/timestamp.h>

enum { FIRST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 3600 * 1000, MOST_REMARKS = 16 };

void complain(const char *text) {
    static TimestampTz quiet_until;
    static int pause_ms;
    static int64 unlogged;
    const TimestampTz now = GetCurrentTimestamp();
    if (now < quiet_until) {
        unlogged++;
        return;
    }
    const bool has_been_calm = TimestampDifferenceExceeds(quiet_until, now, LONGEST_PAUSE_MS);
    pause_ms = has_been_calm ? FIRST_PAUSE_MS : Min(2 * pause_ms, LONGEST_PAUSE_MS);
    quiet_until = TimestampTzPlusMilliseconds(now, pause_ms);
    ereport(LOG, errmsg("isojit: %s", text),
            unlogged ? errdetail("Failures that were not logged since the last one: %lld.",
                                 (long long)unlogged)
                     : 0);
    unlogged = 0;
}

void remark_once(const char *text) {
    static uint32 logged[MOST_REMARKS];
    static int logged_count;
    const uint32 hash = hash_bytes((const unsigned char *)text, (int)strlen(text));
    for (int i = 0; i < logged_count; i++) {
        if (logged[i] == hash) return;
    }
    if (logged_count == MOST_REMARKS) return complain(text);
    logged[logged_count++] = hash;
    ereport(LOG, errmsg("isojit: %s", text));
}

static char pending[1024];

void remark_later(const char *text, size_t length) {
    snprintf(pending, sizeof pending, "%.*s", (int)Min(length, sizeof pending), text);
}

void flush_remarks(void) {
    if (*pending) remark_once(pending);
    *pending = 0;
}
