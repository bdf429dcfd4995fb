cmake_minimum_required(VERSION 3.26)
project(jaxops LANGUAGES CXX)

set(JAXOPS_CUDA "AUTO" CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for when it can be")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
# GCC 12 warns about its own AVX-512 intrinsics.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
# Compilers warn that vectors may be passed in other ways elsewhere, but none leaves the module.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# Sets `variable` to the folders of an installed Python package, without importing it.
function(find_python_package name variable)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; s = u.find_spec('${name}'); print(*s.submodule_search_locations if s else (), sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${folders}" PARENT_SCOPE)
endfunction()

find_python_package(nanobind nanobind_folder)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder}/cmake)
find_python_package(jaxlib jaxlib_folder)
if(NOT EXISTS ${jaxlib_folder}/include/xla/ffi/api/ffi.h)
  message(FATAL_ERROR "jaxops needs jaxlib's FFI headers, but ${Python_EXECUTABLE} has no jaxlib")
endif()

# The planners and FFI handlers, which both modules link.
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS common/*.cc ffi/*.cc)
add_library(jaxops_shared OBJECT ${shared_sources})
target_include_directories(jaxops_shared SYSTEM PUBLIC ${jaxlib_folder}/include)

add_subdirectory(cpu)
add_subdirectory(cuda)
