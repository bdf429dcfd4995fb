if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(uses_default_architectures TRUE)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The nvcc of NVIDIA's wheels looks for its runtime in lib64, but the wheels put that in lib.
cmake_path(SET nvcc_lib NORMALIZE "${CMAKE_CUDA_COMPILER}/../../lib")
set(ENV{LIBRARY_PATH} "${nvcc_lib}:$ENV{LIBRARY_PATH}")
enable_language(CUDA)

if(uses_default_architectures)
  # Machine code also runs on the later GPUs of the same major version. The PTX for 9.0 serves any
  # newer GPU that has no machine code here.
  set(architectures 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND architectures 70-real)
  else()
    list(APPEND architectures 75-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to compile for" FORCE)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/DeviceHeaders.cmake)
set(device_headers ${CMAKE_CURRENT_BINARY_DIR}/device_headers.cc)
embed_device_headers(${device_headers})

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS *.cu)
add_library(cuda_kernels OBJECT ${kernel_sources})
target_include_directories(cuda_kernels SYSTEM PUBLIC
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${JAXOPS_NVIDIA_INCLUDES})
target_compile_options(cuda_kernels PRIVATE
  --expt-relaxed-constexpr -Wno-deprecated-gpu-targets -Xfatbin=-compress-all)

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
add_module(_cuda ${host_sources} ${device_headers})
target_link_directories(_cuda PRIVATE ${nvcc_lib})
target_link_libraries(_cuda PRIVATE cuda_kernels)
# No path of the build is kept: the module opens the libraries that jaxops._core.nvidia names.
set_target_properties(_cuda PROPERTIES SKIP_BUILD_RPATH ON)
