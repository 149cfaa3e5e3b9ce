// A backend's own copies of code. The store may evict a shape at any time, so code runs from here.
#pragma once

#include "../shared/store.h"

// The code of exactly this shape, or null. It stays valid until `owner` is reset or deleted.
ExprStateEvalFunc find_copy(const Shape *shape, MemoryContext owner);

// Copies a compiled shape from the store. It gives false if the backend has no room or no right.
bool make_copy(const Found *found);
