// The addresses of what compiled code refers to.
#pragma once

// Null if there is no such symbol. It raises no error, so C++ may call it.
void *find_symbol(const char *name);
