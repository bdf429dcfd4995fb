// The vector forms of exp, sin and the like, from glibc's libmvec. It is loaded on first use, since
// other systems lack it, and which functions it has depends on its version.
#pragma once

namespace jaxops {

// `name` is that of C's function for doubles. Returns null if there is no such form.
void* vector_function(const char* name, int arguments, int real_size, int vector_bytes);

}  // namespace jaxops
