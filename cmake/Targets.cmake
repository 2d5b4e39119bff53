# How rollpack's libraries and programs are declared.

# Private headers are included by their path from the root, such as "replay/store.h".
function(rollpack_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${ROLLPACK_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict) # Fires inside std::string's operator+.
  endif()
  if(ROLLPACK_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${ROLLPACK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${ROLLPACK_SANITIZE})
  endif()
endfunction()

# rollpack_library(NAME SOURCES ... PUBLIC ... PRIVATE ...) makes rollpack::NAME.
function(rollpack_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(rollpack_${name} STATIC ${arg_SOURCES})
  add_library(rollpack::${name} ALIAS rollpack_${name})
  set_target_properties(rollpack_${name} PROPERTIES EXPORT_NAME ${name})
  rollpack_configure(rollpack_${name})
  target_compile_features(rollpack_${name} PUBLIC cxx_std_20)
  target_link_libraries(rollpack_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(rollpack_${name} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()
endfunction()

# rollpack_kernels(TARGET FILE.cu) compiles a file of kernels into a target. nvcc is called directly,
# so that projects which add rollpack need not enable CMake's CUDA language.
function(rollpack_kernels target source)
  foreach(architecture IN LISTS ROLLPACK_CUDA_ARCHITECTURES)
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET ROLLPACK_CUDA_ARCHITECTURES 0 oldest) # The driver compiles this for any other GPU.
  list(APPEND flags -gencode=arch=compute_${oldest},code=compute_${oldest})
  if(ROLLPACK_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()
  add_custom_command(OUTPUT ${source}.o DEPENDS ${source} DEPFILE ${source}.d VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c -std=c++20 -O3 -lineinfo --threads=0 ${flags}
      -ccbin=${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC -I${PROJECT_SOURCE_DIR} -MD -MF ${source}.d
      -o ${source}.o ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${source}.o)
  # The static runtime loads on a machine that has no driver.
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
endfunction()

# All that the Python package carries.
add_custom_target(rollpack_python)

# rollpack_program(NAME SOURCES ... LINK ...) makes rollpack-NAME, which the Python package carries.
function(rollpack_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(rollpack-${name} ${arg_SOURCES})
  rollpack_configure(rollpack-${name})
  target_link_libraries(rollpack-${name} PRIVATE ${arg_LINK})
  install(TARGETS rollpack-${name} DESTINATION rollpack/bin COMPONENT python EXCLUDE_FROM_ALL)
  add_dependencies(rollpack_python rollpack-${name})
endfunction()
