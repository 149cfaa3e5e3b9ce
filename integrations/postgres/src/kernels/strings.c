#include "kernels.h"

static int without_padding(const char *bytes, int length) {
    while (length >= 8 && memcmp(bytes + length - 8, "        ", 8) == 0) length -= 8;
    while (length > 0 && bytes[length - 1] == ' ') length--;
    return length;
}

int isojit_strings_equal(Datum left, Datum right, bool is_padded) {
    const char *a, *b;
    int a_length, b_length;
    if (unlikely(!find_bytes(left, &a, &a_length) || !find_bytes(right, &b, &b_length))) return -1;
    // Most strings that differ do so at once.
    if (a_length > 0 && b_length > 0 && a[0] != b[0]) return 0;
    if (is_padded && a_length != b_length) {
        a_length = without_padding(a, a_length);
        b_length = without_padding(b, b_length);
    }
    return a_length == b_length && (a_length <= 1 || memcmp(a, b, a_length) == 0);
}
