# libFuzzer targets, which scripts/fuzz builds with Clang and runs. Only the parsers are compiled here, with coverage and
# sanitizers. Whatever else they call comes from the library at WEFT_LIBRARY.
cmake_minimum_required(VERSION 3.22)
project(WeftFuzz CXX)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/Compiler.cmake)

find_library(ZIP_LIBRARY zip REQUIRED)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
include_directories(${root}/include ${root}/src ${root}/tests)

set(parsers io/elements io/file io/io io/members io/npy io/npy_blocks io/npy_header io/npz io/safetensors io/shards
            ops/composed/einsum base/launcher base/settings runtime/disk_cache runtime/spec)
list(TRANSFORM parsers REPLACE ".+" ${root}/src/\\0.cpp)
add_library(parsers OBJECT ${parsers} ${root}/tests/support/scratch.cpp)
target_compile_definitions(parsers PRIVATE WEFT_HAS_LIBZIP=1)
weft_precompile(parsers filesystem)

weft_sources(targets .)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_precompile_headers(${name} REUSE_FROM parsers)
  target_link_libraries(${name} PRIVATE parsers ${WEFT_LIBRARY} ${ZIP_LIBRARY})
endforeach()
