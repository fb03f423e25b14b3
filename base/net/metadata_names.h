#pragma once

// The metadata that cubind.proto describes at its top.

namespace cubind {

inline constexpr char kCauseMetadata[] = "cubind-cause";
inline constexpr char kLayersMetadata[] = "cubind-layers-bin";
inline constexpr char kNoticeMetadata[] = "cubind-notice-bin";
inline constexpr char kOwnerMetadata[] = "cubind-owner";

// The cause of FAILED_PRECONDITION when a server lacks the toolchain that is needed.
inline constexpr char kNoToolchainFits[] = "no-toolchain";

}  // namespace cubind
