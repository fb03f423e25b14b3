#include "client/service/files/list_memory.h"

namespace cubind {
namespace {

// In probes and requests. About 30 MB.
constexpr size_t kMaxSize = 200'000;

}  // namespace

std::vector<ListMemory::List> ListMemory::Find(const Digest& request) {
  const absl::MutexLock lock(&mutex_);
  const auto found = requests_.find(request);
  return found == requests_.end() ? std::vector<List>() : found->second;
}

ListMemory::List ListMemory::Add(const Digest& request, v1::Unconfirmed& unconfirmed) {
  const absl::MutexLock lock(&mutex_);
  if (++size_ > kMaxSize) {
    requests_.clear();
    lists_.clear();
    size_ = 0;
  }
  std::shared_ptr<const v1::ProbeList>& probes = lists_[unconfirmed.list_id()];
  if (!probes) {
    size_ += unconfirmed.list().probes_size();
    probes = std::make_shared<const v1::ProbeList>(std::move(*unconfirmed.mutable_list()));
  }
  List list{unconfirmed.source(), unconfirmed.list_id(), probes};
  std::vector<List>& lists = requests_[request];
  std::erase_if(lists,
                [&](const List& old) { return old.source == list.source && old.id == list.id; });
  lists.push_back(list);
  return list;
}

void ListMemory::Replace(const Digest& request, std::vector<List> lists) {
  const absl::MutexLock lock(&mutex_);
  requests_[request] = std::move(lists);
}

void ListMemory::Forget(const Digest& request) {
  const absl::MutexLock lock(&mutex_);
  requests_.erase(request);
}

}  // namespace cubind
