#include "fi/provider.hpp"
#include "links.hpp"

extern "C" FI_EXT_INI { return weft::make_provider("weft", weft::all_links()); }
