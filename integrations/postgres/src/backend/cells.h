// Deciding which of an expression's values its code may keep in registers.
//
// The interpreter passes every value through memory, in a cell that one step writes and another
// reads. A cell becomes a local variable only if its reader is known: the end of the expression, a
// Boolean's next operand, or the call of a built-in function. All others stay where they are.
#pragma once

#include "../shared/shape.h"

// A call whose arguments are in a local variable.
typedef struct Frame {
    // 0 if it has none.
    uint16 local;
    uint16 callee;
} Frame;

// These all concern the expression of the last call of this.
void plan_cells(ExprState *state, const ExprEvalOp *opcodes);

// The size of each local, from 1 on, and 0 past the last.
int size_of_local(int local);

Place place_of(const Datum *cell);
Frame frame_for(FunctionCallInfo call);
uint16 local_for(const bool *any_was_null);

// A function's index among the built-in ones plus one, or 0 if it is none of them.
uint16 builtin(const FmgrInfo *function, PGFunction address);
