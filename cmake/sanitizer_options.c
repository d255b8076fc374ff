// Linked into each program of the `sanitize` preset.

// Refusing a huge tensor is tested. LLVM's libraries are not instrumented, so they would never lift the
// poison that its inline allocators lay.
const char* __asan_default_options(void) { return "allocator_may_return_null=1:allow_user_poisoning=0"; }

const char* __ubsan_default_options(void) { return "print_stacktrace=1"; }
