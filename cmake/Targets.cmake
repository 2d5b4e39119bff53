# How rollpack's libraries and programs are declared.

# A component includes its own private headers by their path from the root, such as
# "replay/store/store.h".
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

# rollpack_unity(TARGET MODE) compiles several files as one unit, since reading the headers takes most
# of a file's time. Files of one unit cannot use the same name in their anonymous namespaces.
function(rollpack_unity target mode)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ROLLPACK_UNITY} UNITY_BUILD_MODE ${mode}
    UNITY_BUILD_BATCH_SIZE 6 UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# rollpack_folders(TARGET FOLDER ...) adds the .cc files of each folder, except a program's main.cc.
# Each folder is one unit.
function(rollpack_folders target)
  rollpack_unity(${target} GROUP)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
    list(FILTER sources EXCLUDE REGEX "[/_]main\\.cc$")
    target_sources(${target} PRIVATE ${sources})
    string(MAKE_C_IDENTIFIER ${folder} unit)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()

# rollpack_library(NAME FOLDERS ... SOURCES ... PUBLIC ... PRIVATE ...) makes rollpack::NAME.
function(rollpack_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(rollpack_${name} STATIC ${arg_SOURCES})
  rollpack_folders(rollpack_${name} ${arg_FOLDERS})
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

# NVIDIA's static runtime, which loads on a machine that has no driver. A program or a module that
# sets the property ROLLPACK_OWN_CUDA_RUNTIME links another in its place.
set(ROLLPACK_CUDA_RUNTIME
  $<$<NOT:$<BOOL:$<TARGET_PROPERTY:ROLLPACK_OWN_CUDA_RUNTIME>>>:CUDA::cudart_static>)

# rollpack_nvcc(OUTPUT FILE.cu FLAG ...) calls nvcc directly, so that projects which add rollpack
# need not enable CMake's CUDA language.
function(rollpack_nvcc output source)
  if(ROLLPACK_WERROR)
    list(APPEND ARGN -Werror=all-warnings)
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${output}.d VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O3 ${ARGN} -ccbin=${CMAKE_CXX_COMPILER}
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/schema/include
      -I${PROJECT_SOURCE_DIR}/replay/include -I${PROJECT_SOURCE_DIR}/learner/include
      -I${PROJECT_SOURCE_DIR}/games/include
      -MD -MF ${output}.d -o ${output} ${source})
endfunction()

# rollpack_kernels(TARGET FILE.cu) compiles a file of kernels into a target.
function(rollpack_kernels target source)
  foreach(architecture IN LISTS ROLLPACK_CUDA_ARCHITECTURES)
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET ROLLPACK_CUDA_ARCHITECTURES 0 oldest) # The driver compiles this for any other GPU.
  list(APPEND flags -gencode=arch=compute_${oldest},code=compute_${oldest})
  if(ROLLPACK_TESTS)
    list(APPEND flags -lineinfo) # For compute-sanitizer. It would be most of a wheel.
  endif()
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source STEM stem)
  set(name ${target}_${stem})
  rollpack_nvcc(${name}.o ${source} -c --threads=0 -Xcompiler=-fPIC ${flags})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  target_link_libraries(${target} PRIVATE ${ROLLPACK_CUDA_RUNTIME})
  set_property(GLOBAL APPEND PROPERTY ROLLPACK_KERNEL_FILES ${name}=${source})
endfunction()

# rollpack_kernel_headers(TARGET PATTERN ...) compiles the kernels that some headers define, as
# learner/compute/kernel.h describes.
function(rollpack_kernel_headers target)
  file(GLOB headers CONFIGURE_DEPENDS ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
  string(CONCAT text "#include \"learner/compute/cuda/gpu_launch.h\"\n" ${headers})
  file(CONFIGURE OUTPUT ${target}/kernels.cu CONTENT "${text}" @ONLY)
  rollpack_kernels(${target} ${CMAKE_CURRENT_BINARY_DIR}/${target}/kernels.cu)
endfunction()

# All that the Python package carries.
add_custom_target(rollpack_python)

# rollpack_program(NAME FOLDERS ... SOURCES ... LINK ...) makes rollpack-NAME, which the Python package carries.
function(rollpack_program name)
  cmake_parse_arguments(arg "" "" "FOLDERS;SOURCES;LINK" ${ARGN})
  add_executable(rollpack-${name} ${arg_SOURCES})
  rollpack_folders(rollpack-${name} ${arg_FOLDERS})
  rollpack_configure(rollpack-${name})
  target_link_libraries(rollpack-${name} PRIVATE ${arg_LINK})
  install(TARGETS rollpack-${name} DESTINATION rollpack/bin COMPONENT python EXCLUDE_FROM_ALL OPTIONAL)
  add_dependencies(rollpack_python rollpack-${name})
endfunction()
