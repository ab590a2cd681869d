find_package(GTest REQUIRED)

# One program, whose folders mirror src/. It sees the library's private headers too.
weft_sources(sources support base ir trace passes runtime backends array kernel ops ode io)
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_tests PRIVATE Weft::weft GTest::gmock_main)
target_compile_options(weft_tests PRIVATE -O0)  # the tests spend their time in the library, and in the compiler
add_test(NAME weft_tests COMMAND weft_tests)
