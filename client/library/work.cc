#include "client/library/work.h"

namespace cubind {

size_t HashOf(const Work& work) {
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
