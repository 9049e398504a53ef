file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_shm STATIC ${sources})
target_include_directories(weft_shm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(weft_shm PUBLIC weft_framework)
