add_executable(nearest_neighbours nearest_neighbours/main.cpp nearest_neighbours/classify.cpp)
target_link_libraries(nearest_neighbours PRIVATE Weft::weft)
target_compile_definitions(nearest_neighbours PRIVATE DIGITS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/nearest_neighbours/data")
