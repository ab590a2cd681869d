# The optional libraries, Weft::pencil and Weft::tiles. Each is left out where what it needs is missing.
option(WEFT_MPI "Build Weft::pencil and Weft::tiles, which need MPI" ON)
if(WEFT_MPI)
  if(PROJECT_IS_TOP_LEVEL)
    set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's C++ bindings, which the standard has dropped")
  endif()
  find_package(MPI 3 QUIET COMPONENTS CXX)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    # Its versions differ in their structures, and a later one may ship an earlier one's file too.
    pkg_search_module(WEFT_STARPU QUIET IMPORTED_TARGET starpumpi-1.4<1.5 starpumpi-1.3<1.5)
  endif()
endif()

# Makes Weft::NAME of the sources in src/NAME, and a file of targets for WeftConfig.cmake to include.
function(weft_library name)
  weft_sources(sources ${PROJECT_SOURCE_DIR}/src/${name})
  add_library(weft_${name} SHARED ${sources})
  add_library(Weft::${name} ALIAS weft_${name})
  set_target_properties(weft_${name} PROPERTIES EXPORT_NAME ${name} VERSION ${PROJECT_VERSION}
                        SOVERSION ${weft_soversion} VISIBILITY_INLINES_HIDDEN ON
                        INSTALL_RPATH ${weft_origin} INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(weft_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(weft_${name} PUBLIC $<BUILD_INTERFACE:weft> $<INSTALL_INTERFACE:weft_public> ${ARGN})
  weft_export_public_api(weft_${name})
  weft_precompile(weft_${name})
  install(TARGETS weft_${name} EXPORT Weft-${name})
  install(EXPORT Weft-${name} NAMESPACE Weft:: DESTINATION ${weft_package_folder})
endfunction()

if(WEFT_MPI AND MPI_CXX_FOUND)
  weft_library(pencil MPI::MPI_CXX)
else()
  message(STATUS "Left out: Weft::pencil, which needs MPI")
endif()

if(WEFT_MPI AND MPI_CXX_FOUND AND WEFT_STARPU_FOUND)
  weft_library(tiles PRIVATE MPI::MPI_CXX PkgConfig::WEFT_STARPU Threads::Threads)
else()
  message(STATUS "Left out: Weft::tiles, which needs MPI and StarPU 1.3 or 1.4")
endif()
