# Sets DUCC0_INCLUDE_DIR. ducc0's C++ headers are published only in its source distribution.
set(ducc0_version 0.42.0)
set(ducc0_sha256 4e11c59b53a43355b053aebb2a62ee16eebeed026575f7d216cf09d437ce52ef)
set(ducc0_folder ${PROJECT_BINARY_DIR}/ducc0)
set(DUCC0_INCLUDE_DIR ${ducc0_folder}/ducc0-${ducc0_version}/src)
if(EXISTS ${DUCC0_INCLUDE_DIR})
  return()
endif()

set(ducc0_archive ${JAXOPS_DUCC0_SDIST})
if(NOT ducc0_archive)
  set(ducc0_archive ${ducc0_folder}/ducc0-${ducc0_version}.tar.gz)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --disable-pip-version-check --no-deps
      --no-binary ducc0 --dest ${ducc0_folder} ducc0==${ducc0_version}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR
      "pip could not download the source of ducc0 ${ducc0_version}. Without a network, set the "
      "environment variable JAXOPS_DUCC0_SDIST to the path of ducc0-${ducc0_version}.tar.gz.")
  endif()
endif()

file(SHA256 ${ducc0_archive} found_sha256)
if(NOT found_sha256 STREQUAL ducc0_sha256)
  message(FATAL_ERROR "${ducc0_archive} must have SHA-256 ${ducc0_sha256}, got ${found_sha256}")
endif()
file(ARCHIVE_EXTRACT INPUT ${ducc0_archive} DESTINATION ${ducc0_folder})
