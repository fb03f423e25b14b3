#include "server/rpc/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/version.h"
#include "proto/stats_table.h"
#include "server/admin/status.h"

namespace cubind {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// prometheus-cpp's registry is not used, since it would be a second home for each value of Stats.
using Families = std::vector<MetricFamily>;

// Adds to the last family if that has the name. An empty `label` is none.
ClientMetric& Add(Families& families, const std::string& name, const std::string& help,
                  double value, const ClientMetric::Label& label = {}) {
  if (families.empty() || families.back().name != "cubind_" + name) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    families.push_back({"cubind_" + name, help, type});
  }
  ClientMetric& metric = families.back().metric.emplace_back();
  if (!label.name.empty()) metric.label.push_back(label);
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

void AddJobTimes(Counters& counters, Families& families) {
  for (const Tool* tool : Tool::All()) {
    const JobTimes times = counters.TimesOf(tool->kind());
    auto& histogram = Add(families, "job_duration_seconds", "Time that a job ran.", 0,
                          {"kind", std::string(tool->kind())})
                          .histogram;
    histogram.sample_sum = times.total_seconds;
    for (size_t i = 0; i < times.counts.size(); ++i) {
      histogram.sample_count += times.counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count, i < JobTimes::kUpperBounds.size()
                                       ? JobTimes::kUpperBounds[i]
                                       : std::numeric_limits<double>::infinity()});
    }
  }
  families.back().type = MetricType::Histogram;
}

// A sample for each kind of tier, whether or not the server has one.
void AddByTier(Families& families, const std::string& name, const std::string& help,
               const std::function<uint64_t(v1::Origin)>& count) {
  for (int number = v1::ORIGIN_CACHE; number <= v1::Origin_MAX; ++number) {
    const auto origin = static_cast<v1::Origin>(number);
    const std::string tier = absl::AsciiStrToLower(
        absl::StripSuffix(absl::StripPrefix(v1::Origin_Name(origin), "ORIGIN_"), "_CACHE"));
    Add(families, name, help, static_cast<double>(count(origin)),
        {"tier", origin == v1::ORIGIN_CACHE ? "local" : tier});
  }
}

void AddTiers(Service& service, Families& families) {
  Tiers& tiers = service.tiers();
  AddByTier(families, "hits_total", "Results served from a cache.",
            [&](v1::Origin origin) { return service.counters().Hits(origin); });
  AddByTier(families, "damaged_records_total", "Records that failed verification.",
            [&](v1::Origin origin) { return tiers.DamagedRecords(origin); });
  const std::shared_ptr<Layers> layers = tiers.OwnLayers();
  if (layers->shared() == nullptr) return;
  Store& shared = layers->shared()->store();
  Add(families, "shared_cache_up", "Whether the shared cache is used.",
      shared.health().ok() ? 1 : 0);
  Add(families, "shared_cache_failures_total", "Calls to it that failed.",
      static_cast<double>(shared.failures()));
  Add(families, "shared_cache_waits_total", "Waits for another replica's job.",
      static_cast<double>(layers->leases()->waits()));
}

}  // namespace

std::string RenderMetrics(Service& service) {
  Families families;
  Add(families, "build_info", "The server's version.", 1, {"version", Version()});
  Add(families, "workers", "Jobs that may run at once.", service.config().workers);
  const v1::Stats stats = GetStats(service);
  for (const StatRow& row : kStatRows) {
    if (*row.metric == '\0') continue;
    Add(families, row.metric, row.help, ValueOf(row, stats), {row.label, row.label_value});
  }
  AddJobTimes(service.counters(), families);
  AddTiers(service, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace cubind
