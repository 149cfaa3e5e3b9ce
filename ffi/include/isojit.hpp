// isojit for C++17, in headers only. MIT OR Apache-2.0.
//
// It is a thin layer over isojit.h, whose comments say what each call does, and whose constants and
// structs it uses. What it adds:
//
//   Ownership   Each object frees itself. `get()` gives the C object, for calls that have no method
//               here, and `Owned<T>` holds any other that those give you.
//   Errors      A call that fails throws `isojit::Error`.
//   Callbacks   They are lambdas, and may throw. An exception from a compiler fails its job, with
//               the exception's text. One from a query or an install is a refusal, one from a
//               supplier is its listener's error, and any other goes to the client's log.
#ifndef ISOJIT_HPP
#define ISOJIT_HPP

#include "isojit/client.hpp"
#include "isojit/compiler.hpp"
#include "isojit/pool.hpp"

#endif
