// Finds the vector forms of exp, sin and the like in glibc's libmvec. The library is loaded on
// first use, since other systems lack it, and which functions it has depends on its version.
#pragma once

namespace jaxops {

// Returns the vector form of a C function, or null if there is none. `name` is the function's name
// for doubles.
void* vector_function(const char* name, int arguments, int real_size, int vector_bytes);

}  // namespace jaxops
