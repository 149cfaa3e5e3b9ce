// The background worker. The postmaster restarts the cluster if a worker, or any orphan that it
// adopts, dies of a signal. So the worker only runs `isojitd` as its child, and reaps all below it.
#pragma once

void register_worker(void);
