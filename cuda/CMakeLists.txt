string(TOUPPER "${JAXOPS_CUDA}" wanted)
if(NOT wanted STREQUAL "AUTO" AND NOT JAXOPS_CUDA)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/FindNvidia.cmake)
if(NVIDIA_MISSING)
  list(JOIN NVIDIA_MISSING ", " missing)
  if(wanted STREQUAL "AUTO")
    message(STATUS "jaxops: skipping the CUDA module; not found: ${missing}")
    return()
  endif()
  message(FATAL_ERROR
    "JAXOPS_CUDA=${JAXOPS_CUDA} asks for the CUDA module, but these were not found: ${missing}. "
    "See docs/install.md.")
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for current GPUs, and PTX for Turing and for whatever comes next.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real 100-real 120)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The nvcc of NVIDIA's wheels looks for its runtime in lib64, but the wheels put that in lib.
cmake_path(SET nvcc_lib NORMALIZE "${CMAKE_CUDA_COMPILER}/../../lib")
set(ENV{LIBRARY_PATH} "${nvcc_lib}:$ENV{LIBRARY_PATH}")
enable_language(CUDA)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.cu)
include(${PROJECT_SOURCE_DIR}/cmake/DeviceHeaders.cmake)
set(device_headers ${CMAKE_CURRENT_BINARY_DIR}/device_headers.cc)
embed_device_headers(${device_headers})
nanobind_add_module(_cuda NOMINSIZE NB_SUPPRESS_WARNINGS ${sources} ${device_headers})
target_include_directories(_cuda SYSTEM PRIVATE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUFFT_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR}
  ${NVRTC_INCLUDE_DIR})
target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
target_link_directories(_cuda PRIVATE ${nvcc_lib})
target_link_libraries(_cuda PRIVATE jaxops_shared ${CUFFT_LIBRARY} ${CMAKE_DL_LIBS})
# No path to the build's libraries is kept: jaxops._core.native loads the ones that JAX does.
set_target_properties(_cuda PROPERTIES SKIP_BUILD_RPATH ON)
install(TARGETS _cuda LIBRARY DESTINATION jaxops)
