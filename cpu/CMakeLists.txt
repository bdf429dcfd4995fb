find_package(Threads REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cc)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernels/*.cc)

add_module(_cpu ${runtime_sources})
target_link_libraries(_cpu PRIVATE Threads::Threads)

# Of an inline function that several objects define, such as a std::vector method, the linker
# keeps the first. So each instruction set is an archive, linked after the portable objects and
# after every narrower set, and there is no link-time optimisation.
function(add_kernels isa)
  add_library(kernels_${isa} STATIC ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE JAXOPS_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE -fno-strict-aliasing -ffp-contract=fast -fno-math-errno ${ARGN})
  # Most files are small, and would spend their time on reading these.
  target_precompile_headers(kernels_${isa} PRIVATE
    <algorithm> <cmath> <functional> <memory> <string> <vector> kernels/simd/simd.h)
  set_target_properties(kernels_${isa} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_link_libraries(_cpu PRIVATE kernels_${isa})
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  target_compile_definitions(_cpu PRIVATE JAXOPS_X86_KERNELS)
endif()
