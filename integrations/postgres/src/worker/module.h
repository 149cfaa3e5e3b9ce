#pragma once

#include "../shared/shape.h"
// The others need that one first.
#include <lib/stringinfo.h>

// Appends a shape's request for the isolate: a line that names the target, and a module of LLVM IR.
// Its one function calls an operation for each instruction, and the isolate inlines those.
void write_request(StringInfo out, const Shape *shape);
