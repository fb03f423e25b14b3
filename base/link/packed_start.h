#pragma once

#include <string>
#include <string_view>

// The first bytes of a fatbin's compressed image, since only those tell whether a cubin is
// relocatable. libcubind.so cannot count on liblz4 and libzstd being where it runs.
namespace cubind::linking {

// Both return `count` bytes, or fewer if the first block has no more. They throw UnreadableData on
// what is not sound.
std::string StartOfLz4Block(std::string_view block, size_t count);
std::string StartOfZstdFrame(std::string_view frame, size_t count);

}  // namespace cubind::linking
