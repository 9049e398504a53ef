file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_core STATIC ${sources})
target_include_directories(weft_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(weft_core PUBLIC weft_framework)
