# Finds nvcc, cuFFT, cuDNN and NVRTC, in NVIDIA's wheels or on the system, and lists in
# NVIDIA_MISSING those that are missing.
find_python_package(nvidia wheel_folders)
set(roots)
foreach(folder IN LISTS wheel_folders)
  list(APPEND roots ${folder}/cu13 ${folder}/cudnn)
endforeach()
list(APPEND roots $ENV{CUDA_HOME} $ENV{CUDNN_HOME} /usr/local/cuda)

set(NVIDIA_MISSING)
if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER $ENV{CUDACXX})
endif()
find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${roots} PATH_SUFFIXES bin)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
endif()
if(NOT nvcc_version MATCHES "release 13\\.")
  list(APPEND NVIDIA_MISSING "nvcc 13")
endif()

find_path(CUFFT_INCLUDE_DIR cufft.h HINTS ${roots} PATH_SUFFIXES include)
# The wheels hold only the versioned library names.
find_library(CUFFT_LIBRARY libcufft.so.12 HINTS ${roots} PATH_SUFFIXES lib lib64)
if(NOT CUFFT_INCLUDE_DIR OR NOT CUFFT_LIBRARY)
  list(APPEND NVIDIA_MISSING "cuFFT (cufft.h and libcufft.so.12)")
endif()

# NVRTC and cuDNN are not linked, but loaded on first use, so the build needs only their headers.
find_path(NVRTC_INCLUDE_DIR nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
if(NOT NVRTC_INCLUDE_DIR)
  list(APPEND NVIDIA_MISSING "NVRTC (nvrtc.h)")
endif()
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${roots} PATH_SUFFIXES include)
if(NOT CUDNN_INCLUDE_DIR)
  list(APPEND NVIDIA_MISSING "cuDNN (cudnn.h)")
endif()
