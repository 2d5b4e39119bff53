# The rules are headers alone, so that nvcc can compile them into kernels.
add_library(rollpack_games INTERFACE)
add_library(rollpack::games ALIAS rollpack_games)
target_include_directories(rollpack_games INTERFACE include)
target_link_libraries(rollpack_games INTERFACE rollpack::schema)
