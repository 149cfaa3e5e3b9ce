// Arithmetic on `numeric` values that fit in 64 bits.
//
// It rests on the type's short stored format, which `pg_upgrade` keeps from changing: a header of
// 16 bits, and then digits in base 10,000, with no zero first or last.

#include "kernels.h"
// The others need that one first.
#include <common/int.h>
#include <utils/fmgrprotos.h>

enum {
    BASE = 10000,
    MOST_DIGITS = 4,
    // The header: two bits for the format, the sign, six for the scale and seven for the weight.
    FORMAT_BITS = 0xC000,
    SHORT_FORMAT = 0x8000,
    NEGATIVE = 0x2000,
    SCALE_SHIFT = 7,
    MOST_SCALE = 63,
    WEIGHT_BITS = 0x7F,
    LEAST_WEIGHT = -64,
    MOST_WEIGHT = 63,
};

static const int64 POWERS[] = {1, 10000, 100000000, 1000000000000, 10000000000000000};

typedef struct Stored {
    // They may be unaligned.
    const char *digits;
    int count;
    // The first digit's power of the base.
    int weight;
    // The decimal places that are shown.
    int scale;
    bool is_negative;
} Stored;

// `integer` times the base to the power of `exponent`.
typedef struct Small {
    int64 integer;
    int exponent;
    int scale;
} Small;

static inline int word_at(const char *words, ptrdiff_t index) {
    uint16 word;
    memcpy(&word, words + index * 2, sizeof word);
    return word;
}

// It gives false for NaN and the infinities too, which have another format.
static pg_attribute_always_inline bool read_stored(Datum value, Stored *out) {
    const char *bytes;
    int length;
    if (unlikely(!find_bytes(value, &bytes, &length))) return false;
    const int header = word_at(bytes, 0);
    *out = (Stored){.digits = bytes + 2,
                    .count = (length >> 1) - 1,
                    .weight = ((header & WEIGHT_BITS) ^ -LEAST_WEIGHT) + LEAST_WEIGHT,
                    .scale = header >> SCALE_SHIFT & MOST_SCALE,
                    .is_negative = header & NEGATIVE};
    return (header & FORMAT_BITS) == SHORT_FORMAT;
}

static pg_attribute_always_inline bool read_small(Datum value, Small *out) {
    Stored stored;
    if (unlikely(!read_stored(value, &stored) || stored.count > MOST_DIGITS)) return false;
    int64 integer = 0;
    for (int i = 0; i < stored.count; i++) integer = integer * BASE + word_at(stored.digits, i);
    *out = (Small){stored.is_negative ? -integer : integer, stored.weight + 1 - stored.count,
                   stored.scale};
    return true;
}

// Reads both with one exponent, and gives them the larger scale.
static pg_attribute_always_inline bool read_alike(Datum left, Datum right, Small *a, Small *b) {
    if (!read_small(left, a) || !read_small(right, b)) return false;
    const int exponent = Min(a->exponent, b->exponent);
    const int a_shift = a->exponent - exponent;
    const int b_shift = b->exponent - exponent;
    a->exponent = b->exponent = exponent;
    a->scale = b->scale = Max(a->scale, b->scale);
    return a_shift + b_shift < (int)lengthof(POWERS) &&
           !pg_mul_s64_overflow(a->integer, POWERS[a_shift], &a->integer) &&
           !pg_mul_s64_overflow(b->integer, POWERS[b_shift], &b->integer);
}

// Gives 0 if the short format cannot hold it.
static pg_attribute_always_inline Datum write_small(Small value) {
    uint64 rest = value.integer < 0 ? -(uint64)value.integer : (uint64)value.integer;
    int count = 0;
    int weight = 0;
    if (rest != 0) {
        for (; rest % BASE == 0; rest /= BASE) value.exponent++;
        count = 1 + (rest >= (uint64)POWERS[1]) + (rest >= (uint64)POWERS[2]) +
                (rest >= (uint64)POWERS[3]) + (rest >= (uint64)POWERS[4]);
        weight = value.exponent + count - 1;
    }
    if (unlikely(value.scale > MOST_SCALE || weight < LEAST_WEIGHT || weight > MOST_WEIGHT))
        return 0;
    const size_t size = VARHDRSZ + (1 + count) * sizeof(uint16);
    char *result = palloc(size);
    SET_VARSIZE(result, size);
    uint16 *words = (uint16 *)(result + VARHDRSZ);
    words[0] = SHORT_FORMAT | (value.integer < 0 ? NEGATIVE : 0) | value.scale << SCALE_SHIFT |
               (weight & WEIGHT_BITS);
    for (; count > 0; count--, rest /= BASE) words[count] = rest % BASE;
    return PointerGetDatum(result);
}

Datum isojit_numeric_add(Datum left, Datum right) {
    Small a, b;
    const bool fits =
        read_alike(left, right, &a, &b) && !pg_add_s64_overflow(a.integer, b.integer, &a.integer);
    const Datum sum = likely(fits) ? write_small(a) : 0;
    return likely(sum) ? sum : DirectFunctionCall2(numeric_add, left, right);
}

Datum isojit_numeric_subtract(Datum left, Datum right) {
    Small a, b;
    const bool fits =
        read_alike(left, right, &a, &b) && !pg_sub_s64_overflow(a.integer, b.integer, &a.integer);
    const Datum difference = likely(fits) ? write_small(a) : 0;
    return likely(difference) ? difference : DirectFunctionCall2(numeric_sub, left, right);
}

Datum isojit_numeric_multiply(Datum left, Datum right) {
    Small a, b;
    int64 integer;
    const bool fits = read_small(left, &a) && read_small(right, &b) &&
                      !pg_mul_s64_overflow(a.integer, b.integer, &integer);
    const Datum product =
        likely(fits) ? write_small((Small){integer, a.exponent + b.exponent, a.scale + b.scale})
                     : 0;
    return likely(product) ? product : DirectFunctionCall2(numeric_mul, left, right);
}

int isojit_numeric_compare(Datum left, Datum right) {
    Small a, b;
    if (likely(read_alike(left, right, &a, &b)))
        return (a.integer > b.integer) - (a.integer < b.integer);
    return DatumGetInt32(DirectFunctionCall2(numeric_cmp, left, right));
}

bool isojit_numeric_accumulate(SumState *state, Datum value) {
    Stored stored;
    Sum *sum = &state->sum;
    if (unlikely(!read_stored(value, &stored) || state->has_squares)) return false;
    // The server carries, and makes room for more digits or a larger scale.
    const int first = sum->weight - stored.weight;
    if (unlikely(sum->uncarried >= BASE - 1 || !sum->has_room_to_carry || first < 1 ||
                 first + stored.count > sum->count || stored.scale > state->largest_scale ||
                 stored.scale > sum->scale))
        return false;
    int32_t *digits = (stored.is_negative ? sum->negative : sum->positive) + first;
    for (int i = 0; i < stored.count; i++) digits[i] += word_at(stored.digits, i);
    sum->uncarried++;
    state->values++;
    state->values_of_largest_scale += stored.scale == state->largest_scale;
    return true;
}
