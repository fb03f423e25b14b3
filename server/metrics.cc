#include "server/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <utility>
#include <vector>

#include "base/version.h"

namespace cubind {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// Collects metrics. A name that ends in "_total" is a counter's, and any other a gauge's.
class Metrics {
 public:
  using Samples = std::vector<std::pair<std::string, double>>;

  void Add(const std::string& name, double value, const std::string& help) {
    Add(name, "", {{"", value}}, help);
  }

  // A sample for each value of one label.
  void Add(const std::string& name, const std::string& label, const Samples& samples,
           const std::string& help) {
    MetricFamily& family =
        NewFamily(name, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge, help);
    for (const auto& [label_value, value] : samples) {
      ClientMetric& metric = family.metric.emplace_back();
      if (!label.empty()) metric.label.push_back({label, label_value});
      metric.counter.value = metric.gauge.value = value;
    }
  }

  MetricFamily& NewFamily(const std::string& name, MetricType type, const std::string& help) {
    return families_.emplace_back(MetricFamily{"cubind_" + name, help, type});
  }

  std::string Render() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<MetricFamily> families_;
};

ClientMetric HistogramOf(const std::string& kind, const JobTimes& times) {
  ClientMetric metric;
  metric.label.push_back({"kind", kind});
  metric.histogram.sample_sum = times.total_seconds;
  for (size_t i = 0; i < times.counts.size(); ++i) {
    metric.histogram.sample_count += times.counts[i];
    metric.histogram.bucket.push_back(
        {metric.histogram.sample_count, i < JobTimes::kUpperBounds.size()
                                            ? JobTimes::kUpperBounds[i]
                                            : std::numeric_limits<double>::infinity()});
  }
  return metric;
}

void AddResults(const v1::Stats& stats, Metrics& metrics) {
  metrics.Add("hits_total", "tier",
              {{"local", stats.hits() - std::min(stats.hits(), stats.shared_hits())},
               {"shared", stats.shared_hits()}},
              "Results served from a cache.");
  metrics.Add("misses_total", stats.misses(), "Results for which a job was run.");
  metrics.Add("joins_total", stats.joins(), "Results that shared another request's job.");
  metrics.Add("saved_seconds_total", stats.seconds_saved(), "Build time of all hits and joins.");
  metrics.Add("round_trips_total", stats.round_trips(), "Build calls, and questions within them.");
  metrics.Add("uploaded_bytes_total", stats.uploaded_bytes(), "Bytes that clients were asked for.");
}

void AddJobs(Service& service, const v1::Stats& stats, Metrics& metrics) {
  metrics.Add("workers", service.config().workers, "Jobs that may run at once.");
  metrics.Add("running_jobs", stats.running_jobs(), "Jobs that are running.");
  metrics.Add("queued_jobs", stats.queued_jobs(), "Jobs that wait for a worker.");
  metrics.Add("jobs_total", "kind", {{"compile", stats.compiles()}, {"link", stats.links()}},
              "Jobs that workers ran.");
  metrics.Add("job_failures_total", "cause",
              {{"code", stats.code_errors()},
               {"crash", stats.worker_crashes()},
               {"timeout", stats.job_timeouts()},
               {"memory", stats.job_memory_kills()}},
              "Jobs that gave no result.");
  metrics.NewFamily("job_duration_seconds", MetricType::Histogram, "Time of a job on its worker.")
      .metric = {HistogramOf("compile", service.counters().compile_times),
                 HistogramOf("link", service.counters().link_times)};
  metrics.Add("precompiled_headers_total", stats.precompiled_headers(),
              "Precompiled headers made.");
  metrics.Add("precompiled_header_uses_total", stats.precompiled_header_uses(),
              "Compiles that used a precompiled header.");
}

void AddCaches(const SharedTier* shared, const v1::Stats& stats, Metrics& metrics) {
  metrics.Add("cache_entries", stats.entries(), "Results in the local cache.");
  metrics.Add("cache_size_bytes", stats.size_bytes(), "Size of the local cache.");
  metrics.Add("cache_size_limit_bytes", stats.size_limit_bytes(), "Its limit.");
  metrics.Add("cache_evictions_total", stats.evicted_entries(), "Results evicted from it.");
  metrics.Add("cache_store_failures_total", stats.store_failures(), "Failed writes to it.");
  const uint64_t rejected = shared == nullptr ? 0 : shared->rejected_records();
  metrics.Add("damaged_records_total", "tier",
              {{"local", stats.damaged_records() - std::min(stats.damaged_records(), rejected)},
               {"shared", rejected}},
              "Records that failed verification.");
  if (shared == nullptr) return;
  metrics.Add("shared_cache_up", shared->health().ok() ? 1 : 0,
              "Whether the shared cache is used.");
  metrics.Add("shared_cache_failures_total", shared->failures(), "Calls to it that failed.");
  metrics.Add("shared_cache_waits_total", shared->lease_waits(),
              "Waits for another replica's job.");
}

}  // namespace

std::string RenderMetrics(Service& service) {
  const v1::Stats stats = service.GetStats();
  Metrics metrics;
  metrics.Add("build_info", "version", {{std::string(Version()), 1}}, "The server's version.");
  AddResults(stats, metrics);
  AddJobs(service, stats, metrics);
  AddCaches(service.shared(), stats, metrics);
  return metrics.Render();
}

}  // namespace cubind
