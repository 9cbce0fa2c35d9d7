cmake_minimum_required(VERSION 3.16)
project(vitest_pool_nccl CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
  native/core/*.cc native/cuda/*.cc native/nccl/*.cc native/host/*.cc native/bindings/*.cc)
add_library(addon MODULE ${sources} native/process/crash_handler.cc)
set_target_properties(addon PROPERTIES PREFIX "" SUFFIX ".node" UNITY_BUILD_BATCH_SIZE 12)
target_include_directories(addon PRIVATE native)
# cmake-js supplies the headers of Node-API and node-addon-api.
target_include_directories(addon SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(addon PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL)
target_link_libraries(addon PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(reaper native/process/reaper.cc native/process/leftovers.cc)

# It goes into users' programs, and must not bring the system's libstdc++ in ahead of theirs.
add_library(library-probe MODULE native/process/library_probe.cc native/process/crash_handler.cc)
target_include_directories(library-probe PRIVATE native)
set_target_properties(library-probe PROPERTIES PREFIX "")
target_compile_options(library-probe PRIVATE -fno-exceptions)
target_link_options(library-probe PRIVATE -nodefaultlibs)
target_link_libraries(library-probe PRIVATE c)
