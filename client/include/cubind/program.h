// What to build. These are values: a copy is cheap, and changing it leaves the original alone.
// Their const uses are thread-safe.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "cubind/binary.h"
#include "cubind/embedded_fragment.h"
#include "cubind/embedded_headers.h"
#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {

// One unit of CUDA C++.
class CUBIND_EXPORT Source {
 public:
  // `name` is what logs call it. Its folder is searched for "quoted" includes.
  Source(std::string name, std::string text);
  // Reads the file now.
  static Source FromFile(const std::string& path);

  Source(const Source&) = default;
  Source& operator=(const Source&) = default;

  // Adds one NVRTC option, such as "-std=c++20". Their order is kept.
  Source& Option(std::string option);
  Source& Define(const std::string& name, const std::string& value = "1");
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  Source& Define(const std::string& name, Integer value) {
    return Define(name, std::to_string(value));
  }
  Source& IncludeFolder(const std::string& path);
  // The same for a folder that does not change while this process runs. Client::Load does not look
  // at the disk again for a program whose headers all come from such folders, or from memory.
  Source& FixedIncludeFolder(const std::string& path);
  // Headers in the program itself. They are neither copied nor hashed.
  Source& IncludeFolder(const EmbeddedHeaders& headers);
  // Makes <cstdint>, <type_traits>, <cmath> and their like stand for the toolkit's libcu++.
  Source& StandardHeaders();
  // Adds a header held in memory. It wins over any file of its name.
  Source& Header(std::string name, std::string text);
  // Instantiates a template or names a C++ symbol, as in "reduce<float, 256>" or "&ns::table".
  // A Module then finds it by the same text.
  Source& NameExpression(std::string expression);

 private:
  friend struct internal::Access;
  struct Impl;

  std::shared_ptr<Impl> impl_;
};

// One input of a link: source, LTO-IR, PTX, a relocatable cubin, a fatbin, a host object or a
// static library. Its kind is told from its content.
class CUBIND_EXPORT Fragment {
 public:
  Fragment(const Source& source);
  // Neither copies nor hashes the bytes.
  Fragment(const EmbeddedFragment& embedded);
  // The link keeps its lowered names.
  Fragment(const Binary& binary);
  // `name` is for messages.
  static Fragment FromBytes(std::string name, std::string bytes);
  // Reads the file now.
  static Fragment FromFile(const std::string& path);

  Fragment(const Fragment&) = default;
  Fragment& operator=(const Fragment&) = default;

 private:
  friend struct internal::Access;
  struct Impl;
  explicit Fragment(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

// Fragments to be linked, in order. Link-time optimisation is on when one is source or LTO-IR.
class CUBIND_EXPORT Link {
 public:
  explicit Link(std::initializer_list<Fragment> fragments = {});
  explicit Link(const std::vector<Fragment>& fragments);

  Link(const Link&) = default;
  Link& operator=(const Link&) = default;

  Link& Add(const Fragment& fragment);
  // Adds one nvJitLink option, such as "-maxrregcount=64".
  Link& Option(std::string option);
  // Links faster and inlines nothing across fragments. LTO-IR cannot be linked so.
  Link& WithoutLto();

 private:
  friend struct internal::Access;
  struct Impl;

  std::shared_ptr<Impl> impl_;
};

// A Source or a Link.
class CUBIND_EXPORT Program {
 public:
  Program(const Source& source);
  Program(const Link& link);

  Program(const Program&) = default;
  Program& operator=(const Program&) = default;

 private:
  friend struct internal::Access;
  struct Impl;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace abi1
}  // namespace cubind
