#pragma once

// The metadata that cubind.proto describes at its top.

namespace cubind {

inline constexpr char kLayersMetadata[] = "cubind-layers-bin";
inline constexpr char kNoticeMetadata[] = "cubind-notice-bin";

// How the message of FAILED_PRECONDITION starts when a server lacks the toolchain that is needed.
inline constexpr char kNoToolchainFits[] = "no toolchain fits: ";

}  // namespace cubind
