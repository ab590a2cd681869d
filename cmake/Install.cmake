# `cmake --install`, and the package that `find_package(Weft)` reads.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Weft)
install(TARGETS weft EXPORT WeftTargets)
install(DIRECTORY include/weft TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT WeftTargets NAMESPACE Weft:: FILE WeftConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/WeftConfigVersion.cmake DESTINATION ${package_folder})
