add_executable(taylor_green main.cpp flow.cpp)
target_link_libraries(taylor_green PRIVATE Weft::pencil)

# On any number of ranks the energy must be the same, to ten digits. The dissipation starts at 3/4 of the viscosity.
foreach(ranks 1 3)
  weft_test(NAME taylor_green_on_${ranks} RANKS ${ranks} COMMAND taylor_green 32 0.1 on_${ranks}.ppm
            ENVIRONMENT WEFT_DEVICE=cpu)
  set_tests_properties(taylor_green_on_${ranks} PROPERTIES PASS_REGULAR_EXPRESSION 
                       "0\\.125000000000  0\\.00046875.*0\\.10  0\\.1249531175.*wrote")
endforeach()
