#pragma once

// Has the planner offer every query to the provider, unless the user has set `jit_above_cost`.
void offer_all_queries(void);
