// The worker's lines in the server's log. Trouble that repeats must not fill it.
#pragma once

#include <stddef.h>

// Logs a failure, unless one was logged lately. The pause doubles, and the next line has the count.
void complain(const char *text);

// Logs something that holds until an administrator acts, unless it has been logged before.
void remark_once(const char *text);

// The same for a callback of the library's. `flush_remarks` then logs it.
void remark_later(const char *text, size_t length);
void flush_remarks(void);
