# Writes `output`, which holds the text of every header that NVRTC may compile at run time.
function(embed_device_headers output)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    ${PROJECT_SOURCE_DIR}/cuda/device/* ${PROJECT_SOURCE_DIR}/common/math/*)
  set(entries "")
  foreach(header IN LISTS headers ITEMS cuda/tuning.h)
    file(READ ${PROJECT_SOURCE_DIR}/${header} text)
    string(APPEND entries "{\"${header}\", R\"header(${text})header\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  endforeach()
  file(WRITE ${output}.new "#include \"cuda/fusion/compiler.h\"\n"
    "decltype(jaxops::kDeviceHeaders) jaxops::kDeviceHeaders = {\n${entries}};\n")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
