add_library(plug_in MODULE plug_in.cpp)
target_link_libraries(plug_in PRIVATE Weft::weft)
target_compile_options(plug_in PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)  # else it could not be unloaded
add_executable(plug_in_host host.cpp)
target_link_libraries(plug_in_host PRIVATE ${CMAKE_DL_LIBS})
weft_test(NAME plug_in COMMAND plug_in_host $<TARGET_FILE:plug_in> ENVIRONMENT WEFT_DEVICE=cpu WEFT_CACHE_BYTES=0)
