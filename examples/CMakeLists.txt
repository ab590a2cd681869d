add_executable(nearest_neighbours nearest_neighbours/main.cpp nearest_neighbours/classify.cpp)
target_link_libraries(nearest_neighbours PRIVATE Weft::weft)
target_compile_definitions(nearest_neighbours PRIVATE DIGITS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/nearest_neighbours/data")

foreach(name lorenz robertson population lynx_and_hare)
  add_executable(ode_${name} ode/${name}.cpp)
  target_link_libraries(ode_${name} PRIVATE Weft::weft)
  weft_test(NAME ode_${name} COMMAND ode_${name} ENVIRONMENT WEFT_DEVICE=cpu)
endforeach()
set_tests_properties(ode_robertson PROPERTIES PASS_REGULAR_EXPRESSION "7\\.158")
set_tests_properties(ode_population PROPERTIES PASS_REGULAR_EXPRESSION "absorption 1\\.2.clearance 4.volume 30")
set_tests_properties(ode_lynx_and_hare PROPERTIES PASS_REGULAR_EXPRESSION "explains [89][0-9]%")

add_subdirectory(models)
add_subdirectory(networks)

find_package(Eigen3 3.4 QUIET NO_MODULE)
if(TARGET Eigen3::Eigen)
  add_executable(with_eigen eigen/main.cpp)
  target_link_libraries(with_eigen PRIVATE Weft::weft Eigen3::Eigen)
  target_compile_options(with_eigen PRIVATE -O0)  # Eigen's part is tiny, and slow to optimise
  weft_test(NAME with_eigen COMMAND with_eigen)
  set_tests_properties(with_eigen PROPERTIES PASS_REGULAR_EXPRESSION
                       "to 0\\.000000.spreads 3\\.0 2\\.0 1\\.0, first axis 0\\.6 0\\.8 0\\.0")
else()
  message(STATUS "Left out: examples/eigen, which needs Eigen 3.4")
endif()

weft_add_folder_of(pencil taylor_green)
weft_add_folder_of(tiles gaussian_process)
