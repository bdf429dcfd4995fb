file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(jaxops_common OBJECT ${sources})
