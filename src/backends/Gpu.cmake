# The GPU back ends. Drivers are loaded at run time, so none is linked.
weft_sources(gpu_sources backends/source backends/cuda backends/hip backends/metal)
target_sources(weft PRIVATE ${gpu_sources})

if(APPLE)
  enable_language(OBJCXX)
  add_library(weft_metal MODULE backends/metal/layer.mm)
  target_include_directories(weft_metal PRIVATE .)
  # Objective-C's bridging casts are old-style ones, and macOS before 15 needs what later ones deprecate.
  target_compile_options(weft_metal PRIVATE -fobjc-arc -Wno-old-style-cast -Wno-pedantic -Wno-deprecated-declarations)
  target_link_libraries(weft_metal PRIVATE "-framework Foundation" "-framework Metal")
  add_dependencies(weft weft_metal)
  install(TARGETS weft_metal LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

find_path(WEFT_OPENCL_INCLUDE CL/cl.h)
if(WEFT_OPENCL_INCLUDE)
  weft_sources(opencl_sources backends/opencl)
  target_sources(weft PRIVATE ${opencl_sources})
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_OPENCL_INCLUDE})
  set_property(SOURCE backends/backends.cpp APPEND PROPERTY COMPILE_DEFINITIONS WEFT_HAS_OPENCL)
else()
  message(STATUS "Left out: the opencl back end, which needs CL/cl.h")
endif()
