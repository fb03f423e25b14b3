#pragma once

#include "cubind/v1/cubind.pb.h"

namespace cubind {

// How one field of v1::Stats is shown by `cubind stats` and in the metrics. The JSON has each field
// under its own name.
struct StatRow {
  enum class Unit { kCount, kBytes, kSeconds };

  int field = 0;
  // The line of `cubind stats` that it is on, and the words after its value.
  const char* line = "";
  const char* words = "";
  // A name that ends in "_total" is a counter's, and any other a gauge's. Rows of one name follow
  // each other, and differ in the label's value. Empty for a total that the metrics give by tier.
  const char* metric = "";
  const char* help = "";
  const char* label = "";
  const char* label_value = "";
  Unit unit = Unit::kCount;
};

// clang-format off
inline constexpr StatRow kStatRows[] = {
    {v1::Stats::kEntriesFieldNumber, "Cache", "entries", "cache_entries",
     "Results in the local cache."},
    {v1::Stats::kSizeBytesFieldNumber, "Cache", "used", "cache_size_bytes",
     "Size of the local cache.", "", "", StatRow::Unit::kBytes},
    {v1::Stats::kSizeLimitBytesFieldNumber, "Cache", "allowed", "cache_size_limit_bytes",
     "Its limit.", "", "", StatRow::Unit::kBytes},
    {v1::Stats::kEvictedEntriesFieldNumber, "Cache", "evicted", "cache_evictions_total",
     "Results evicted from it."},
    {v1::Stats::kHitsFieldNumber, "Results", "hits"},
    {v1::Stats::kSharedHitsFieldNumber, "Results", "of them from the shared cache"},
    {v1::Stats::kPackHitsFieldNumber, "Results", "from packs"},
    {v1::Stats::kJoinsFieldNumber, "Results", "joined", "joins_total",
     "Results that shared another request's job."},
    {v1::Stats::kMissesFieldNumber, "Results", "misses", "misses_total",
     "Results for which a job was run."},
    {v1::Stats::kSecondsSavedFieldNumber, "Saved", "s", "saved_seconds_total",
     "Build time of all hits and joins.", "", "", StatRow::Unit::kSeconds},
    {v1::Stats::kCompilesFieldNumber, "Jobs", "compiles", "jobs_total", "Jobs that were run.",
     "kind", "compile"},
    {v1::Stats::kLinksFieldNumber, "Jobs", "links", "jobs_total", "", "kind", "link"},
    {v1::Stats::kDepositsFieldNumber, "Jobs", "deposits", "jobs_total", "", "kind", "deposit"},
    {v1::Stats::kCompiledAheadFieldNumber, "Jobs", "compiled ahead", "compiled_ahead_total",
     "Jobs that were started before they were asked for."},
    {v1::Stats::kRunningJobsFieldNumber, "Jobs", "running", "running_jobs",
     "Jobs that are running."},
    {v1::Stats::kQueuedJobsFieldNumber, "Jobs", "waiting", "queued_jobs",
     "Jobs that wait for a worker."},
    {v1::Stats::kCodeErrorsFieldNumber, "Failed", "in the code", "job_failures_total",
     "Jobs that gave no result.", "cause", "code"},
    {v1::Stats::kWorkerCrashesFieldNumber, "Failed", "crashes", "job_failures_total", "", "cause",
     "crash"},
    {v1::Stats::kJobTimeoutsFieldNumber, "Failed", "out of time", "job_failures_total", "", "cause",
     "timeout"},
    {v1::Stats::kJobMemoryKillsFieldNumber, "Failed", "out of memory", "job_failures_total", "",
     "cause", "memory"},
    {v1::Stats::kRefusedTokensFieldNumber, "Refused", "for the token", "bypasses_total",
     "Refused calls, whose clients do without this server.", "cause", "token"},
    {v1::Stats::kMissingToolchainsFieldNumber, "Refused", "for want of a toolchain",
     "bypasses_total", "", "cause", "toolchain"},
    {v1::Stats::kPrecompiledHeadersFieldNumber, "Headers", "precompiled",
     "precompiled_headers_total", "Precompiled headers made."},
    {v1::Stats::kPrecompiledHeaderUsesFieldNumber, "Headers", "uses of those",
     "precompiled_header_uses_total", "Compiles that used a precompiled header."},
    {v1::Stats::kRoundTripsFieldNumber, "Traffic", "round trips", "round_trips_total",
     "Build calls, and questions within them."},
    {v1::Stats::kUploadedBytesFieldNumber, "Traffic", "uploaded", "uploaded_bytes_total",
     "Bytes that clients were asked for.", "", "", StatRow::Unit::kBytes},
    {v1::Stats::kDamagedRecordsFieldNumber, "Storage", "damaged records"},
    {v1::Stats::kStoreFailuresFieldNumber, "Storage", "failures to store",
     "cache_store_failures_total", "Failed writes to the local cache."},
};
// clang-format on

inline double ValueOf(const StatRow& row, const v1::Stats& stats) {
  const auto* field = v1::Stats::descriptor()->FindFieldByNumber(row.field);
  const auto* reflection = v1::Stats::GetReflection();
  return row.unit == StatRow::Unit::kSeconds
             ? reflection->GetDouble(stats, field)
             : static_cast<double>(reflection->GetUInt64(stats, field));
}

inline void SetValue(const StatRow& row, double value, v1::Stats& stats) {
  const auto* field = v1::Stats::descriptor()->FindFieldByNumber(row.field);
  if (row.unit == StatRow::Unit::kSeconds) {
    v1::Stats::GetReflection()->SetDouble(&stats, field, value);
  } else {
    v1::Stats::GetReflection()->SetUInt64(&stats, field, static_cast<uint64_t>(value));
  }
}

}  // namespace cubind
