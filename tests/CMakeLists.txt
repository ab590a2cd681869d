find_package(GTest REQUIRED)

# One program, whose folders mirror src/. It sees the library's private headers too.
weft_sources(sources * backends/*)
list(FILTER sources EXCLUDE REGEX "/(package|programs)/[^/]*$")
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_tests PRIVATE Weft::weft GTest::gmock_main)
target_compile_options(weft_tests PRIVATE -O0)  # the tests spend their time in the library, and in the compiler

# Programs that tests start as child processes.
weft_sources(programs programs)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Weft::weft)
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(weft_tests ${name})
endforeach()
set_source_files_properties(support/build.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";PROGRAM_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\";HAS_LIBZIP=${WEFT_HAS_LIBZIP}")

# weft_test(NAME name COMMAND ... [ENVIRONMENT variable=value...]): a test whose kernels stay out of the user's caches.
set(caches ${CMAKE_CURRENT_BINARY_DIR}/caches)
function(weft_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" NAME "COMMAND;ENVIRONMENT")
  add_test(NAME ${test_NAME} COMMAND ${test_COMMAND})
  list(APPEND test_ENVIRONMENT WEFT_CACHE_DIR=${caches}/weft POCL_CACHE_DIR=${caches}/pocl
                               MESA_SHADER_CACHE_DIR=${caches}/mesa CUDA_CACHE_PATH=${caches}/cuda)
  set_tests_properties(${test_NAME} PROPERTIES ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT 1200)
endfunction()

# A process for each test would load the drivers each time, and one for all would leave cores idle.
set(shards 8)
foreach(number RANGE 1 ${shards})
  math(EXPR index "${number} - 1")
  weft_test(NAME weft_tests_${number}_of_${shards} COMMAND weft_tests --gtest_brief=1
            ENVIRONMENT GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
endforeach()
