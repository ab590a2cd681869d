# How Weft's own targets are compiled. None of it reaches a user's targets.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(weft_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Weft)
# In a run path, the folder of the file that holds it.
if(APPLE)
  set(weft_origin @loader_path)
else()
  set(weft_origin $ORIGIN)
endif()

find_program(WEFT_CCACHE ccache)
if(WEFT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these ccache passes over whatever uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${WEFT_CCACHE})
endif()

# The interpreter and the tests' host models must round each operation as it is written.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Wold-style-cast)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these in correct code, its own standard library's included.
  add_compile_options(-Wno-maybe-uninitialized -Wno-restrict -Wno-array-bounds -Wno-stringop-overflow
                      -Wno-stringop-overread -Wno-free-nonheap-object)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    add_compile_options(-Wno-dangling-reference)  # it takes any result of a call with a temporary to refer to that
  endif()
else()
  add_compile_options(-Wno-deprecated-declarations)  # Clang 19 reports libstdc++ 12's own std::stable_sort
endif()
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()

# Every .cpp file of the folders, so that adding a file needs no edit here.
function(weft_sources variable)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# Half of a file's time would go into parsing the standard library. Further arguments are further headers.
function(weft_precompile target)
  set(headers algorithm array atomic bit cmath complex cstring functional map memory mutex numeric optional set span
              sstream string unordered_map vector ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>
                                           "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()
