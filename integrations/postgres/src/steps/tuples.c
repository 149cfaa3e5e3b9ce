// The operations that take tuples apart, read their columns, and fill a result.

#include "step.h"
// The others need that one first.
#include <access/htup_details.h>
#include <utils/expandeddatum.h>

// a: the source. b: how many columns are needed.
OPERATION(fetch) {
    slot_getsomeattrs(s.run->slots[s.a], s.b);
    return NEXT;
}

// The same, with c: the kind of slot that is expected. It takes its first jump if there is no more
// to do. Otherwise `column`s follow for a fresh tuple without nulls, and `any_column`s follow its
// second jump.
OPERATION(begin_tuple) {
    TupleTableSlot *slot = s.run->slots[s.a];
    Walk *walk = &s.run->walk;
    if (slot->tts_nvalid >= s.b) return FIRST_JUMP;
    if (unlikely(slot->tts_ops != operations_of(s.c) ||
                 slot->tts_tupleDescriptor != s.op->d.fetch.known_desc)) {
        slot_getsomeattrs(slot, s.b);
        return FIRST_JUMP;
    }
    MinimalTupleTableSlot *minimal = (MinimalTupleTableSlot *)slot;
    HeapTupleTableSlot *heap = (HeapTupleTableSlot *)slot;
    HeapTupleHeader header = (s.c == SLOT_MINIMAL ? minimal->tuple : heap->tuple)->t_data;
    // Columns were added after it was stored.
    if (unlikely(HeapTupleHeaderGetNatts(header) < s.b)) {
        slot_getsomeattrs(slot, s.b);
        return FIRST_JUMP;
    }
    *walk = (Walk){.data = (const char *)header + header->t_hoff,
                   .present = header->t_bits,
                   .values = slot->tts_values,
                   .nulls = slot->tts_isnull,
                   .saved_offset = s.c == SLOT_MINIMAL ? &minimal->off : &heap->off,
                   .known_columns = slot->tts_nvalid,
                   .has_nulls = header->t_infomask & HEAP_HASNULL};
    if (walk->known_columns == 0 && !walk->has_nulls) return NEXT;
    if (walk->known_columns > 0) walk->offset = *walk->saved_offset;
    return SECOND_JUMP;
}

// a: the column's index. b: its length. c: its alignment, and whether it is passed by value.
static inline INLINED Branch take_column(Step s) {
    Walk *walk = &s.run->walk;
    const uint32 aligned = TYPEALIGN(s.c & ~IS_BY_VALUE, walk->offset);
    // Padding is zero, and a value with a short header has none before it.
    const bool is_packed = s.b == -1 && walk->data[walk->offset] != 0;
    if (!is_packed) walk->offset = aligned;
    const char *start = walk->data + walk->offset;
    walk->values[s.a] = fetch_att(start, (s.c & IS_BY_VALUE) != 0, s.b);
    walk->nulls[s.a] = false;
    if (s.b > 0) {
        walk->offset += s.b;
    } else if (s.b == -2) {
        walk->offset += strlen(start) + 1;
    } else if (likely(VARATT_IS_1B(start) && !VARATT_IS_1B_E(start))) {
        walk->offset += VARSIZE_1B(start);
    } else {
        walk->offset += VARSIZE_ANY(start);
    }
    return NEXT;
}

OPERATION(column) { return take_column(s); }

OPERATION(any_column) {
    Walk *walk = &s.run->walk;
    // An executor's node may have changed the columns that it knows, as for grouping sets.
    if (s.a < walk->known_columns) return NEXT;
    if (!walk->has_nulls || !att_isnull(s.a, walk->present)) return take_column(s);
    walk->values[s.a] = 0;
    walk->nulls[s.a] = true;
    return NEXT;
}

// a: the source. b: how many columns it has now.
OPERATION(end_tuple) {
    TupleTableSlot *slot = s.run->slots[s.a];
    *s.run->walk.saved_offset = s.run->walk.offset;
    slot->tts_nvalid = (AttrNumber)s.b;
    resume_from_offset(slot);
    return FIRST_JUMP;
}

// a: the source. b: the column's index.
OPERATION(variable) {
    const TupleTableSlot *slot = s.run->slots[s.a];
    return give(s, slot->tts_values[s.b], slot->tts_isnull[s.b]);
}

// It comes before the first assignment from that source. Assignments are never jumped over.
OPERATION(use_source) {
    s.run->values[s.a] = s.run->slots[s.a]->tts_values;
    s.run->nulls[s.a] = s.run->slots[s.a]->tts_isnull;
    return NEXT;
}

// Likewise, before the first of all.
OPERATION(use_result) {
    s.run->result_values = s.run->state->resultslot->tts_values;
    s.run->result_nulls = s.run->state->resultslot->tts_isnull;
    return NEXT;
}

// a: the source. b: the column's index there. c: its index in the result.
OPERATION(assign_variable) {
    s.run->result_values[s.c] = s.run->values[s.a][s.b];
    s.run->result_nulls[s.c] = s.run->nulls[s.a][s.b];
    return NEXT;
}

// a: the column's index in the result. b: whether it must be made read-only.
OPERATION(assign_value) {
    NullableDatum result = result_of_expression(s);
    if (s.b && !result.isnull) result.value = MakeExpandedObjectReadOnlyInternal(result.value);
    s.run->result_values[s.a] = result.value;
    s.run->result_nulls[s.a] = result.isnull;
    return NEXT;
}
