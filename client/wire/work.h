#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/plain/coder.h"

// What a Source or a Link holds.
namespace cubind {

// Immutable bytes. Copies share them.
class Content {
 public:
  static constexpr size_t kDigestSize = 32;

  Content() = default;

  explicit Content(std::string data)
      : owner_(std::make_shared<const std::string>(std::move(data))),
        data_(*owner_),
        hash_(std::hash<std::string_view>()(data_)) {
    static constinit std::atomic<uint64_t> serial = 0;
    if (data_.size() > kLargestUnlabelled) label_ = std::to_string(++serial);
  }

  // For bytes in the program, whose SHA-256 was made as it was built.
  Content(std::string_view data, const unsigned char (&digest)[kDigestSize])
      : data_(data),
        label_(reinterpret_cast<const char*>(digest), kDigestSize),
        hash_(std::hash<std::string>()(label_)) {}

  std::string_view data() const { return data_; }
  size_t owned_size() const { return owner_ ? data_.size() : 0; }
  size_t hash() const { return hash_; }
  // Stands for the bytes in a request, so that the agent is sent them once: their digest, or a
  // serial number. Small ones have none.
  const std::string& label() const { return label_; }

  // It reads no bytes of the program's, whose library may have been unloaded since.
  bool operator==(const Content& other) const {
    if (!label_.empty() && label_ == other.label_) return true;
    return owner_ && other.owner_ && (owner_ == other.owner_ || data_ == other.data_);
  }

  friend bool Fields(const Content& content, FieldWriter& writer) {
    return writer(content.label_, content.label_.empty() ? content.data_ : std::string_view());
  }
  // What is read points into the frame.
  friend bool Fields(Content& content, FieldReader& reader) {
    return reader(content.label_, content.data_);
  }

 private:
  static constexpr size_t kLargestUnlabelled = 8 << 10;

  std::shared_ptr<const std::string> owner_;
  std::string_view data_;
  std::string label_;
  size_t hash_ = 0;
};

struct NamedContent {
  std::string name;
  Content content;

  bool operator==(const NamedContent&) const = default;
};

struct SymbolName {
  std::string expression;
  std::string symbol;

  bool operator==(const SymbolName&) const = default;
};

struct SourceWork {
  std::string name;
  Content text;
  // Whether `name` is the file that `text` came from.
  bool is_file = false;
  std::vector<std::string> options;
  std::vector<NamedContent> headers;
  std::vector<std::string> name_expressions;
  // Archives, each named by the path that an option gives for it.
  std::vector<NamedContent> memory_folders;
  // The include folders that do not change, those in memory too.
  std::vector<std::string> fixed_folders;

  bool operator==(const SourceWork&) const = default;
};

struct FragmentWork {
  std::string name;
  std::variant<SourceWork, Content> code;
  // Of a Binary.
  std::vector<SymbolName> lowered_names;

  bool operator==(const FragmentWork&) const = default;
};

struct LinkWork {
  std::vector<FragmentWork> fragments;
  std::vector<std::string> options;
  bool allows_lto = true;

  bool operator==(const LinkWork&) const = default;
};

using Work = std::variant<SourceWork, LinkWork>;

// Calls `on_source` for each source, and `on_code` for each fragment that is none, in order.
void ForEachPart(const Work& work, const auto& on_source, const auto& on_code) {
  if (const auto* source = std::get_if<SourceWork>(&work)) return on_source(*source);
  for (const FragmentWork& fragment : std::get<LinkWork>(work).fragments) {
    if (const auto* source = std::get_if<SourceWork>(&fragment.code)) {
      on_source(*source);
    } else {
      on_code(std::get<Content>(fragment.code));
    }
  }
}

void ForEachContent(const Work& work, const auto& visit) {
  const auto on_source = [&](const SourceWork& source) {
    visit(source.text);
    for (const NamedContent& header : source.headers) visit(header.content);
    for (const NamedContent& folder : source.memory_folders) visit(folder.content);
  };
  ForEachPart(work, on_source, visit);
}

// The same in every process.
inline size_t HashOf(const Work& work) {
  size_t hash = 0;
  const auto add = [&](size_t part) { hash = hash * 1'000'003 + part; };
  const auto add_all = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) add(std::hash<std::string>()(text));
  };
  const auto add_content = [&](const Content& content) { add(content.hash()); };
  const auto add_source = [&](const SourceWork& source) {
    add_content(source.text);
    add_all(source.options);
    add_all(source.name_expressions);
    for (const NamedContent& header : source.headers) add_content(header.content);
  };
  ForEachPart(work, add_source, add_content);
  return hash;
}

}  // namespace cubind
