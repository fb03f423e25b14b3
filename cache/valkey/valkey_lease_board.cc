#include "cache/valkey/valkey_lease_board.h"

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cache/valkey/valkey_store.h"

namespace cubind {
namespace {

constexpr int64_t kLifetimeMs = LeaseBoard::kLifetime.count();

// Every script takes the lease's key, the holder's token and the lifetime. No command has two keys,
// which a server in cluster mode would refuse.
// A lease that would outlast the lifetime is not one of ours, and does not count.
constexpr char kTake[] = R"(
  local left = redis.call('PTTL', KEYS[1])
  if left > 0 and left <= tonumber(ARGV[2]) and redis.call('GET', KEYS[1]) ~= ARGV[1] then
    return 0
  end
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return 1)";
constexpr char kRenew[] = R"(
  if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end)";
constexpr char kRelease[] = R"(
  if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end)";

std::string LeaseKey(const Digest& job_key) { return ValkeyKey("lease", job_key); }
std::string VersionKey(const Digest& task_key) { return ValkeyKey("version", task_key); }

ValkeyCommand Script(const char* script, const LeaseBoard::Holder& holder) {
  return {"EVAL", script, "1", LeaseKey(holder.job_key), holder.token, absl::StrCat(kLifetimeMs)};
}

ValkeyCommand ReadVersion(const Digest& task_key) {
  return {"GETRANGE", VersionKey(task_key), "0", "63"};
}

bool IsLive(const ValkeyReply& time_left) {
  return time_left.number > 0 && time_left.number <= kLifetimeMs;
}

}  // namespace

absl::StatusOr<LeaseBoard::State> ValkeyLeaseBoard::Look(const Digest& task_key,
                                                         const Digest& job_key) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies,
                          client_.Run({ReadVersion(task_key), {"PTTL", LeaseKey(job_key)}}));
  return State{replies[0].text, IsLive(replies[1])};
}

absl::StatusOr<LeaseBoard::State> ValkeyLeaseBoard::Take(const Digest& task_key,
                                                         const Holder& holder) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies,
                          client_.Run({Script(kTake, holder), ReadVersion(task_key)}));
  return State{replies[1].text, replies[0].number == 0};
}

void ValkeyLeaseBoard::Renew(const std::vector<Holder>& holders) {
  std::vector<ValkeyCommand> commands;
  commands.reserve(holders.size());
  for (const Holder& holder : holders) commands.push_back(Script(kRenew, holder));
  client_.Run(commands).IgnoreError();
}

void ValkeyLeaseBoard::Release(const Holder& holder) {
  client_.Run({Script(kRelease, holder)}).IgnoreError();
}

void ValkeyLeaseBoard::SetVersion(const Digest& task_key, const std::string& version) {
  const ValkeyCommand command = {"SET", VersionKey(task_key), version, "EX", "3600"};
  client_.Run({&command, 1}).IgnoreError();
}

absl::StatusOr<std::vector<bool>> ValkeyLeaseBoard::AreHeld(const std::vector<Digest>& job_keys) {
  std::vector<ValkeyCommand> commands;
  commands.reserve(job_keys.size());
  for (const Digest& key : job_keys) commands.push_back({"PTTL", LeaseKey(key)});
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies, client_.Run(commands));
  std::vector<bool> held;
  held.reserve(replies.size());
  for (const ValkeyReply& reply : replies) held.push_back(IsLive(reply));
  return held;
}

}  // namespace cubind
