find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Debian's Python.h includes a header from here, where conda-forge's compiler does not look.
if(Python_INCLUDE_DIRS MATCHES "^/usr/include/")
  add_compile_options(-idirafter/usr/include)
endif()

nanobind_add_module(_core NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS)
rollpack_folders(_core bindings bindings/buffer)
rollpack_configure(_core)
target_link_libraries(_core PRIVATE rollpack::replay Python::NumPy)
if(ROLLPACK_WITH_PROGRAMS)
  rollpack_folders(_core bindings/learner bindings/service)
  target_link_libraries(_core PRIVATE rollpack::environments rollpack::learner)
  target_compile_definitions(_core PRIVATE ROLLPACK_WITH_SERVICE)
endif()
# PyTorch and other modules carry their own Abseil and CUDA runtime, so ours stay hidden.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)
install(TARGETS _core DESTINATION rollpack COMPONENT python EXCLUDE_FROM_ALL)
add_dependencies(rollpack_python _core)
