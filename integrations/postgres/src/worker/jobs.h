// The shapes that wait for a compiler or are being compiled, and what follows from each one's end.
#pragma once

#include "../shared/board.h"

void accept_request(const Request *request);

// Stores what has ended, and submits what can begin.
void advance_jobs(void);

bool has_jobs_under_way(void);
