# What every package's native build shares. Include it after project(... LANGUAGES CXX CUDA).
set(WARPFUSE_CORE "${CMAKE_CURRENT_LIST_DIR}/..")
set(WARPFUSE_ARCHS "80-real;90a-real;80-virtual" CACHE STRING "The architectures to build for")
option(WARPFUSE_WERROR "Treat warnings as errors" OFF)
option(WARPFUSE_DEBUG "Trap when a barrier wait does not end" OFF)

find_package(CUDAToolkit 13.0 REQUIRED)

function(_warpfuse_compile_options target)
  target_include_directories(${target} PRIVATE "${WARPFUSE_CORE}/include")
  target_include_directories(${target} SYSTEM PRIVATE "${NODE_API_HEADERS_DIR}" "${NODE_ADDON_API_DIR}")
  target_compile_definitions(${target} PRIVATE
    NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS
    $<$<BOOL:${WARPFUSE_DEBUG}>:WARPFUSE_DEBUG>)
  target_compile_options(${target} PRIVATE
    -std=c++20
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra $<$<BOOL:${WARPFUSE_WERROR}>:-Werror>>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xptxas=-v -Xfatbin=-compress-all
      $<$<BOOL:${WARPFUSE_WERROR}>:-Werror=all-warnings>>)
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
endfunction()

# warpfuse_use_kit(NAME) lets the targets that follow include the headers of the private package NAME. The package must
# also be among the devDependencies, so that an edit to those headers rebuilds its users.
function(warpfuse_use_kit name)
  include_directories("${PROJECT_SOURCE_DIR}/../node_modules/@warpfuse/${name}/include")
endfunction()

# warpfuse_addon(NAME SOURCE...) builds NAME.node. It carries its own CUDA runtime, so it loads without a driver.
function(warpfuse_addon name)
  add_library(${name} MODULE ${ARGN})
  _warpfuse_compile_options(${name})
  target_link_options(${name} PRIVATE -s -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".node" CUDA_ARCHITECTURES "${WARPFUSE_ARCHS}")
endfunction()

# warpfuse_kernels(PORTABLE a.cu ... [HOPPER b.cu ...]) builds kernels.node. Hopper sources get sm_90a alone, and
# are left out of a build that is not for Hopper.
function(warpfuse_kernels)
  cmake_parse_arguments(PARSE_ARGV 0 SOURCES "" "" "PORTABLE;HOPPER")
  warpfuse_addon(kernels "${WARPFUSE_CORE}/cmake/binding.cpp" ${SOURCES_PORTABLE})
  if(SOURCES_HOPPER AND WARPFUSE_ARCHS MATCHES "(^|;)90")
    add_library(hopper OBJECT ${SOURCES_HOPPER})
    _warpfuse_compile_options(hopper)
    set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
    target_link_libraries(kernels PRIVATE hopper)
  endif()
endfunction()
