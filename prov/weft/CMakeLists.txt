add_library(weft_links STATIC links.cpp)
target_include_directories(weft_links PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_links PUBLIC weft_shm weft_verbs weft_core)

weft_add_provider(weft SOURCES entry.cpp LIBRARIES weft_links)
