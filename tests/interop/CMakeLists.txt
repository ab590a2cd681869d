# DLPack with NumPy at the other end.
if(WEFT_DLPACK_INCLUDE AND WEFT_PYTHON)
  add_library(dlpack_bridge MODULE bridge.cpp)
  target_link_libraries(dlpack_bridge PRIVATE Weft::weft)
  target_compile_options(dlpack_bridge PRIVATE -O0)
  weft_test(NAME dlpack_with_numpy
            COMMAND ${WEFT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/with_numpy.py $<TARGET_FILE:dlpack_bridge>)
  set_tests_properties(dlpack_with_numpy PROPERTIES LABELS plain)
endif()

if(WEFT_HDF5_INCLUDE AND WEFT_HDF5_LIBRARY)
  add_executable(with_hdf5 with_hdf5.cpp)
  target_include_directories(with_hdf5 SYSTEM PRIVATE ${WEFT_HDF5_INCLUDE})
  target_link_libraries(with_hdf5 PRIVATE Weft::weft GTest::gmock_main ${WEFT_HDF5_LIBRARY})
  target_compile_options(with_hdf5 PRIVATE -O0)
  weft_test(NAME with_hdf5 COMMAND with_hdf5 --gtest_brief=1)
endif()
