// The least program that needs the installed headers, the library and a back end.
#include <weft/weft.hpp>

int main() { return weft::sum(weft::arange(5) * 2).item<int>() == 20 ? 0 : 1; }
