add_executable(gpt2 gpt2.cpp)
target_link_libraries(gpt2 PRIVATE Weft::weft)

find_path(WEFT_STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
find_library(WEFT_STB_LIBRARY stb)
if(WEFT_STB_INCLUDE AND WEFT_STB_LIBRARY)
  add_executable(resnet18 resnet.cpp)
  target_include_directories(resnet18 SYSTEM PRIVATE ${WEFT_STB_INCLUDE} ${WEFT_JSON_INCLUDE})
  target_link_libraries(resnet18 PRIVATE Weft::weft ${WEFT_STB_LIBRARY})
  target_compile_options(resnet18 PRIVATE -O0)  # its own part is tiny, and slow to optimise
else()
  message(STATUS "Left out: the example resnet18, which needs stb_image")
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_executable(fashion fashion.cpp)
  target_link_libraries(fashion PRIVATE Weft::weft ZLIB::ZLIB)
  weft_test(NAME fashion COMMAND fashion ENVIRONMENT WEFT_DEVICE=cpu)
  set_tests_properties(fashion PROPERTIES PASS_REGULAR_EXPRESSION "epoch 3 of 3: 9[0-9]\\..*the plot"
                                          SKIP_REGULAR_EXPRESSION "install dataset-fashion-mnist" LABELS plain)
else()
  message(STATUS "Left out: the example fashion, which needs zlib")
endif()
