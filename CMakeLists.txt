cmake_minimum_required(VERSION 3.26)
project(jaxops LANGUAGES CXX)

# cmake/build_backend.py sets these, and CMAKE_CUDA_COMPILER.
option(JAXOPS_CUDA "Build the CUDA module" OFF)
set(JAXOPS_NVIDIA_INCLUDES "" CACHE STRING "The folders of cufft.h, cudnn.h and nvrtc.h")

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

find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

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

file(GLOB_RECURSE ffi_sources CONFIGURE_DEPENDS ffi/*.cc)
add_library(jaxops_ffi OBJECT ${ffi_sources})
target_include_directories(jaxops_ffi SYSTEM PUBLIC ${jaxlib_folder}/include)

# Adds an extension module to the package. nanobind uses the stable ABI from Python 3.12 on.
function(add_module name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
  target_link_libraries(${name} PRIVATE jaxops_common jaxops_ffi ${CMAKE_DL_LIBS})
  install(TARGETS ${name} LIBRARY DESTINATION jaxops)
endfunction()

# What needs neither Python's headers nor jaxlib's is in targets of its own, so that a build for
# another Python does not compile it again.
add_subdirectory(common)
add_subdirectory(cpu)
if(JAXOPS_CUDA)
  add_subdirectory(cuda)
endif()
