find_path(WEFT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(WEFT_JSON_INCLUDE nlohmann/json.hpp REQUIRED)

weft_sources(sources base ir trace passes passes/* runtime backends backends/reference backends/cpu
             array graph schedule kernel ops/* transforms/* io ode ode/* nn optimize)
add_library(weft SHARED ${sources})
add_library(Weft::weft ALIAS weft)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${weft_soversion}
                                      VISIBILITY_INLINES_HIDDEN ON)
target_compile_features(weft PUBLIC cxx_std_20)
weft_precompile(weft)
target_include_directories(weft PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_include_directories(weft SYSTEM PRIVATE ${WEFT_XXHASH_INCLUDE} ${WEFT_JSON_INCLUDE})
target_link_libraries(weft PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(NOT APPLE)
  # Calls within the library are direct, which a small operation's cost depends on.
  target_compile_options(weft PRIVATE -fno-semantic-interposition -fno-plt)
  target_link_options(weft PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
endif()
include(backends/Cpu.cmake)
include(backends/Gpu.cmake)

# Debian's CMake package of libzip fails unless its command-line tools are installed too.
find_path(WEFT_ZIP_INCLUDE zip.h)
find_library(WEFT_ZIP_LIBRARY zip)
if(WEFT_ZIP_INCLUDE AND WEFT_ZIP_LIBRARY)
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_ZIP_INCLUDE})
  target_link_libraries(weft PRIVATE ${WEFT_ZIP_LIBRARY})
  set(WEFT_HAS_LIBZIP 1 CACHE INTERNAL "")
else()
  set(WEFT_HAS_LIBZIP 0 CACHE INTERNAL "")
  message(STATUS "Left out: npz files, which need libzip")
endif()
set_source_files_properties(io/npz.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_HAS_LIBZIP=${WEFT_HAS_LIBZIP})

# Only HDF5's headers are used, and the name of the library that they belong to. It is loaded at run time.
find_path(WEFT_HDF5_INCLUDE hdf5.h PATH_SUFFIXES hdf5/serial)
find_library(WEFT_HDF5_LIBRARY NAMES hdf5_serial hdf5)
if(WEFT_HDF5_INCLUDE AND WEFT_HDF5_LIBRARY)
  file(REAL_PATH ${WEFT_HDF5_LIBRARY} hdf5_file)
  string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" hdf5_file ${hdf5_file})
  set_source_files_properties(io/hdf5_file.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_HDF5_FILE="${hdf5_file}"
                                                          COMPILE_OPTIONS "-isystem;${WEFT_HDF5_INCLUDE}")
else()
  message(STATUS "Left out: HDF5 files, which need its headers")
endif()

find_path(WEFT_DLPACK_INCLUDE dlpack/dlpack.h)
# Gives the source WEFT_HAS_DLPACK, and the header.
function(weft_use_dlpack target source)
  if(WEFT_DLPACK_INCLUDE)
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS WEFT_HAS_DLPACK=1)
    target_include_directories(${target} SYSTEM PRIVATE ${WEFT_DLPACK_INCLUDE})
  endif()
endfunction()
weft_use_dlpack(weft io/dlpack.cpp)
if(NOT WEFT_DLPACK_INCLUDE)
  message(STATUS "Left out: DLPack, which needs dlpack/dlpack.h")
endif()

# The same objects, linked again. `weft` itself exports every symbol, for the tests, and is not installed.
function(weft_relink name)
  add_library(${name} SHARED $<TARGET_OBJECTS:weft>)
  target_link_libraries(${name} PRIVATE $<TARGET_PROPERTY:weft,LINK_LIBRARIES>)
  target_link_options(${name} PRIVATE $<TARGET_PROPERTY:weft,LINK_OPTIONS>)
  target_compile_features(${name} INTERFACE cxx_std_20)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(${name} weft)
endfunction()

# What is installed as Weft::weft. It has the soname of `weft`, so whatever was linked to that runs with this.
weft_relink(weft_public)
get_target_property(soversion weft SOVERSION)
if(APPLE)
  set(suffix .${soversion}${CMAKE_SHARED_LIBRARY_SUFFIX})
else()
  set(suffix ${CMAKE_SHARED_LIBRARY_SUFFIX}.${soversion})
endif()
set_target_properties(weft_public PROPERTIES EXPORT_NAME weft OUTPUT_NAME weft SUFFIX ${suffix}
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/public)
weft_export_public_api(weft_public)
