# Weft's side of the benchmark, built against an installed Weft as a user's project would be.
cmake_minimum_required(VERSION 3.22)
project(WeftBench CXX)
find_package(Weft REQUIRED)

add_custom_target(workloads)  # all that ../run starts
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE Weft::weft $<TARGET_NAME_IF_EXISTS:Weft::${name}>)
  if(TARGET Weft::${name} OR NOT name MATCHES "pencil|tiles|emulation|precision|sweep")
    add_dependencies(workloads ${name})
  endif()
endforeach()
