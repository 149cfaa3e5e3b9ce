/* isojit: run a JIT compiler in another process. MIT OR Apache-2.0.
 *
 * This header is the whole contract, for runtimes and for compilers. It is generated from ffi/src.
 *
 * Errors
 *   A call returns ISOJIT_OK or an ISOJIT_ERROR_ status, and isojit_error_message() tells more. Null
 *   pointers, unknown numbers and bad handles are errors. Any other pointer must be valid. Later
 *   versions may add statuses, events and kinds, so expect numbers that you do not know.
 *
 * Strings and bytes
 *   They are a pointer and a length, and need no NUL at the end. The pointer may be null if the
 *   length is 0. What you pass is copied. Text should be UTF-8; other bytes in it are replaced.
 *
 * Structs
 *   Zero a struct and set its struct_size to its sizeof, whether the library reads or fills it.
 *   Structs only grow at the end, and the library stays within your size. Fields that yours lacks
 *   read as zero. Setting a field that the library lacks is an error. When it fills a struct, it
 *   leaves in struct_size how much it filled. A field named reserved must stay 0.
 *
 * Objects
 *   You free every object that a call gives you, once, with its _free function. Objects may be
 *   freed in any order, and freeing null does nothing. Unless it says otherwise, an object may be
 *   used from any thread, but from one at a time.
 *
 * Handles
 *   A handle is 64 bits, and 0 is null. One that a callback gets is valid on that thread until the
 *   callback returns, and so is whatever the library points to for it. After that it gives
 *   ISOJIT_ERROR_BAD_HANDLE.
 *
 * Callbacks
 *   A callback comes with a `data` pointer and a `finalise` function, which may be null. finalise(data)
 *   runs exactly once: after the last call, or before the registering call returns an error.
 *   Callbacks must not longjmp or throw. No lock is held while they run, so they may call the
 *   library, except to wait, poll or shut down. They run on the library's threads, those of
 *   different tasks at once, unless ISOJIT_OPTION_MANUAL_DISPATCH is on.
 */
