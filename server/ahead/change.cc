#include "server/ahead/change.h"

#include <algorithm>
#include <utility>

namespace cubind {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::vector<const FieldDescriptor*> FieldsOf(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

int CountOf(const Message& message, const FieldDescriptor* field) {
  const auto* reflection = message.GetReflection();
  if (field->is_repeated()) return reflection->FieldSize(message, field);
  return reflection->HasField(message, field) ? 1 : 0;
}

std::string StringAt(const Message& message, const FieldDescriptor* field, int i) {
  const auto* reflection = message.GetReflection();
  return field->is_repeated() ? reflection->GetRepeatedString(message, field, i)
                              : reflection->GetString(message, field);
}

const Message& MessageAt(const Message& message, const FieldDescriptor* field, int i) {
  const auto* reflection = message.GetReflection();
  return field->is_repeated() ? reflection->GetRepeatedMessage(message, field, i)
                              : reflection->GetMessage(message, field);
}

}  // namespace

void Change::Learn(const records::Recipe& before, const records::Recipe& after) {
  LearnValues(before.task(), after.task());
  LearnOptions(before.task(), after.task());
  for (const v1::RealName& was : before.real_names()) {
    for (const v1::RealName& is : after.real_names()) {
      if (was.label() == is.label()) LearnValues(was, is);
    }
  }
  LearnFiles(before.client_files(), after.client_files());
}

void Change::Replace(const std::string& before, const std::string& after) {
  if (before == after) {
    values_.erase(before);
  } else if (!before.empty()) {
    values_[before] = after;
  }
}

records::Recipe Change::Applied(records::Recipe recipe) const {
  recipe.clear_toolkit_files();
  SpliceOptions(*recipe.mutable_task());
  ReplaceValues(recipe);
  for (records::File& file : *recipe.mutable_client_files()->mutable_files()) {
    const auto now = new_files_.find(file.path());
    if (now != new_files_.end() && now->second.kind() != file.kind()) file = now->second;
  }
  return recipe;
}

void Change::AddNewFiles(records::Manifest& manifest) const {
  absl::flat_hash_map<std::string, records::File> others = new_files_;
  for (const records::File& file : manifest.files()) others.erase(file.path());
  for (auto& [path, file] : others) *manifest.add_files() = std::move(file);
}

// A task's target, library, options and inputs are all strings, whatever its tool.
void Change::LearnValues(const Message& before, const Message& after) {
  for (const FieldDescriptor* field : FieldsOf(before)) {
    const int count = CountOf(before, field);
    for (int i = 0; count == CountOf(after, field) && i < count; ++i) {
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
        Replace(StringAt(before, field, i), StringAt(after, field, i));
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
        LearnValues(MessageAt(before, field, i), MessageAt(after, field, i));
      }
    }
  }
}

void Change::LearnOptions(const records::Task& before, const records::Task& after) {
  Words was(before.options().begin(), before.options().end());
  Words is(after.options().begin(), after.options().end());
  if (was.size() == is.size()) return;
  splice_ = {before.kind_case()};
  while (!was.empty() && !is.empty() && was.back() == is.back()) {
    splice_.right = was.back();
    was.pop_back();
    is.pop_back();
  }
  const auto [was_rest, is_rest] = std::ranges::mismatch(was, is);
  if (was_rest != was.begin()) splice_.left = *std::prev(was_rest);
  splice_.removed.assign(was_rest, was.end());
  splice_.added.assign(is_rest, is.end());
}

void Change::LearnFiles(const records::Manifest& before, const records::Manifest& after) {
  absl::flat_hash_map<absl::string_view, const records::File*> earlier;
  for (const records::File& file : before.files()) earlier[file.path()] = &file;
  // Each request numbers its files anew, and the numbers of two must not meet.
  const uint64_t first_identity = ++lessons_ << 32;
  for (const records::File& file : after.files()) {
    const auto then = earlier.find(file.path());
    if (then != earlier.end() && then->second->kind() == file.kind() &&
        then->second->read() == file.read()) {
      Replace(then->second->digest(), file.digest());
    } else {
      (new_files_[file.path()] = file).set_identity(first_identity + file.identity());
    }
  }
}

void Change::ReplaceValues(Message& message) const {
  const auto* reflection = message.GetReflection();
  for (const FieldDescriptor* field : FieldsOf(message)) {
    for (int i = 0; i < CountOf(message, field); ++i) {
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
        ReplaceValues(field->is_repeated() ? *reflection->MutableRepeatedMessage(&message, field, i)
                                           : *reflection->MutableMessage(&message, field));
      }
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_STRING) continue;
      const auto now = values_.find(StringAt(message, field, i));
      if (now == values_.end()) continue;
      if (field->is_repeated()) {
        reflection->SetRepeatedString(&message, field, i, now->second);
      } else {
        reflection->SetString(&message, field, now->second);
      }
    }
  }
}

void Change::SpliceOptions(records::Task& task) const {
  if (task.kind_case() != splice_.kind) return;
  Words words(task.options().begin(), task.options().end());
  auto place = splice_.right.empty() ? words.end() : words.begin();
  if (!splice_.removed.empty()) {
    const auto found = std::ranges::search(words, splice_.removed);
    if (found.empty()) return;
    place = words.erase(found.begin(), found.end());
  } else if (const auto left = std::ranges::find(words, splice_.left); left != words.end()) {
    place = std::next(left);
  } else if (const auto right = std::ranges::find(words, splice_.right); right != words.end()) {
    place = splice_.left.empty() ? words.begin() : right;
  }
  words.insert(place, splice_.added.begin(), splice_.added.end());
  task.mutable_options()->Assign(words.begin(), words.end());
}

}  // namespace cubind
