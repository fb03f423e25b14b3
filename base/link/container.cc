#include "base/link/container.h"

#include <ar.h>
#include <elf.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/link/packed_start.h"
#include "base/plain/bytes.h"
#include "base/plain/elf_sections.h"
#include "base/plain/encoding.h"
#include "base/plain/target_name.h"

namespace cubind::linking {
namespace {

using Images = std::vector<Image>;

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;
};

struct FatbinEntry {
  static constexpr uint16_t kPtx = 1, kCubin = 2, kLtoIr = 8, kConcatenated = 0x100;
  static constexpr uint64_t kLz4 = 0x2000, kZstd = 0x8000;
  static constexpr uint64_t kChipAlone = 0x100000, kFamily = 0x200000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t size;
  uint32_t compressed_size;
  uint32_t options_offset;
  uint32_t code_version;
  uint32_t architecture;
  uint32_t name_offset;
  uint32_t name_size;
  uint64_t flags;
  uint64_t reserved;
  uint64_t uncompressed_size;
};

// What follows the first `marker` in `text`, as far as it is made of `characters`.
std::string_view WordAfter(std::string_view text, std::string_view marker,
                           std::string_view characters) {
  const size_t start = text.find(marker);
  if (start == std::string_view::npos) return "";
  text = text.substr(start + marker.size(), 8);
  return text.substr(0, text.find_first_not_of(characters));
}

TargetName TargetAfter(std::string_view text, std::string_view marker) {
  const TargetName target = TargetName::Parse(WordAfter(text, marker, "0123456789af"));
  return target.problem.empty() ? target : TargetName();
}

std::string ReleaseIn(std::string_view text) {
  return std::string(WordAfter(text, ", release ", "0123456789."));
}

Image InspectCubin(std::string_view cubin) {
  const auto sections = ReadElfSections(cubin);
  const Elf64_Ehdr header = *ReadAt<Elf64_Ehdr>(cubin, 0);
  Image image{.kind = FragmentKind::kCubin, .is_relocatable = header.e_type == ET_REL};
  if (header.e_ident[EI_ABIVERSION] < 8) {
    constexpr uint32_t kChipAlone = 0x800;
    image.architecture = static_cast<int>(header.e_flags & 0xff);
    image.suffix = (header.e_flags & kChipAlone) != 0 ? 'a' : '\0';
    image.release = Concat(header.e_version / 10, ".", header.e_version % 10);
    return image;
  }
  // Version 8 of the ABI moved the architecture up by a byte, and has a note of how ptxas ran.
  image.architecture = static_cast<int>((header.e_flags >> 8) & 0xff);
  for (const auto& section : sections) {
    if (section.name != ".note.nv.tkinfo") continue;
    image.suffix = TargetAfter(section.data, "-arch sm_").suffix;
    image.release = ReleaseIn(section.data);
  }
  return image;
}

// Unpacks just enough of a compressed cubin to tell whether it is relocatable.
bool IsRelocatableWhenUnpacked(const FatbinEntry& entry, std::string_view packed) {
  constexpr size_t kNeeded = offsetof(Elf64_Ehdr, e_machine);
  const std::string start = (entry.flags & FatbinEntry::kLz4) != 0
                                ? StartOfLz4Block(packed, kNeeded)
                                : StartOfZstdFrame(packed, kNeeded);
  if (!start.starts_with(ELFMAG)) throw UnreadableData::Damaged("a cubin does not unpack");
  return ReadAt<Elf64_Half>(start, offsetof(Elf64_Ehdr, e_type)) == ET_REL;
}

// Nothing for an entry that nvJitLink does not link.
std::optional<Image> ImageOf(const FatbinEntry& entry) {
  Image image{.architecture = static_cast<int>(entry.architecture)};
  image.kind = entry.kind == FatbinEntry::kPtx     ? FragmentKind::kPtx
               : entry.kind == FatbinEntry::kCubin ? FragmentKind::kCubin
               : entry.kind == FatbinEntry::kLtoIr ? FragmentKind::kLtoIr
                                                   : FragmentKind::kUnknown;
  image.suffix = (entry.flags & FatbinEntry::kChipAlone) != 0 ? 'a'
                 : (entry.flags & FatbinEntry::kFamily) != 0  ? 'f'
                                                              : '\0';
  return image.kind == FragmentKind::kUnknown ? std::nullopt : std::optional(image);
}

// `nvcc --concat` packs entries of one kind into one payload. In place of its options, the entry
// that holds them has their count, a size, and their headers, each with its name and options.
Images MembersOf(const FatbinEntry& entry, std::string_view header) {
  Images members;
  uint64_t offset = uint64_t{entry.options_offset} + 2 * sizeof(uint32_t);
  for (uint32_t left = ReadAt<uint32_t>(header, entry.options_offset).value_or(0); left > 0;
       --left) {
    const auto member = ReadAt<FatbinEntry>(header, offset);
    if (!member || member->header_size > entry.uncompressed_size ||
        member->size > entry.uncompressed_size - member->header_size) {
      throw UnreadableData::Damaged("a concatenated image passes its end");
    }
    if (const std::optional<Image> image = ImageOf(*member)) members.push_back(*image);
    uint64_t end = uint64_t{member->name_offset} + member->name_size;
    if (member->options_offset != 0) {
      const uint64_t options = offset + member->options_offset;
      end = uint64_t{ReadAt<uint32_t>(header, options).value_or(0)} +
            ReadAt<uint32_t>(header, options + sizeof(uint32_t)).value_or(0);
    }
    // A NUL ends the text, and the next header is aligned.
    offset += std::max<uint64_t>(sizeof(FatbinEntry), (end + 8) / 8 * 8);
  }
  return members;
}

void InspectEntry(const FatbinEntry& entry, std::string_view header, std::string_view payload,
                  Images& images) {
  const bool is_packed = (entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd)) != 0;
  if (is_packed && entry.compressed_size > payload.size()) {
    throw UnreadableData::Damaged("a compressed image passes its end");
  }
  Images found;
  if (entry.kind == FatbinEntry::kConcatenated) {
    found = MembersOf(entry, header);
  } else if (const std::optional<Image> image = ImageOf(entry)) {
    found = {*image};
  }
  if (found.empty()) return;

  bool is_relocatable = true;
  if (found.front().kind == FragmentKind::kCubin && is_packed) {
    is_relocatable = IsRelocatableWhenUnpacked(entry, payload.substr(0, entry.compressed_size));
  } else if (found.front().kind == FragmentKind::kCubin) {
    found.front() = InspectCubin(payload);
    is_relocatable = found.front().is_relocatable;
  }
  for (Image& image : found) {
    image.is_relocatable = is_relocatable;
    images.push_back(std::move(image));
  }
}

// Returns the size of the fatbin at the start of `data`.
size_t InspectFatbin(std::string_view data, Images& images) {
  const auto header = ReadAt<FatbinHeader>(data, 0);
  auto entries = header ? BytesAt(data, header->header_size, header->size) : std::nullopt;
  if (!entries || header->header_size < sizeof(FatbinHeader) ||
      KindOfFragment(data) != FragmentKind::kFatbin) {
    throw UnreadableData::Damaged("its fatbin is shorter than the header says");
  }
  while (!entries->empty()) {
    const auto entry = ReadAt<FatbinEntry>(*entries, 0);
    const auto payload = entry ? BytesAt(*entries, entry->header_size, entry->size) : std::nullopt;
    if (!payload || entry->header_size < sizeof(FatbinEntry) ||
        entry->options_offset > entry->header_size ||
        uint64_t{entry->name_offset} + entry->name_size > entry->header_size) {
      throw UnreadableData::Damaged("an image passes the end of its fatbin");
    }
    InspectEntry(*entry, entries->substr(0, entry->header_size), *payload, images);
    entries->remove_prefix(entry->header_size + entry->size);
  }
  return header->header_size + header->size;
}

void InspectObject(std::string_view object, Images& images) {
  const auto sections = ReadElfSections(object);
  for (const auto& section : sections) {
    // nvJitLink skips the section in which nvcc puts code that was built without -rdc.
    if (section.name == ".nv_fatbin") images.push_back({FragmentKind::kCubin, 0, false});
    if (section.name != "__nv_relfatbin") continue;
    for (std::string_view rest = section.data; !rest.empty();) {
      const size_t size = InspectFatbin(rest, images);
      rest.remove_prefix(std::min(rest.find_first_not_of('\0', size), rest.size()));
    }
  }
}

bool ReadDecimal(std::string_view text, uint64_t& number) {
  const std::string digits(Trimmed(text));
  const char* end = digits.data() + digits.size();
  return !digits.empty() && std::from_chars(digits.data(), end, number).ptr == end;
}

void InspectLibrary(std::string_view library, Images& images) {
  // The index lists where members start, which shows a library cut between two of them.
  uint32_t last_indexed = 0;
  for (size_t offset = SARMAG; offset < library.size();) {
    const auto header = ReadAt<ar_hdr>(library, offset);
    uint64_t size = 0;
    if (!header || std::memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0 ||
        !ReadDecimal({header->ar_size, sizeof header->ar_size}, size) ||
        !BytesAt(library, offset + sizeof(ar_hdr), size)) {
      throw UnreadableData::Damaged("a member passes the end of the library");
    }
    const std::string_view member = library.substr(offset + sizeof(ar_hdr), size);
    const FragmentKind kind = KindOfFragment(member);
    if (header->ar_name[0] == '/' && header->ar_name[1] == ' ') {
      const uint64_t symbols = __builtin_bswap32(ReadAt<uint32_t>(member, 0).value_or(0));
      last_indexed = __builtin_bswap32(ReadAt<uint32_t>(member, 4 * symbols).value_or(0));
    } else if (kind == FragmentKind::kObject) {
      InspectObject(member, images);
    } else if (kind == FragmentKind::kFatbin) {
      InspectFatbin(member, images);
    } else if (kind == FragmentKind::kCubin) {
      images.push_back(InspectCubin(member));
    }
    offset += sizeof(ar_hdr) + size + size % 2;
  }
  if (last_indexed >= library.size()) throw UnreadableData::Damaged("the library lacks members");
}

Image InspectPtx(std::string_view ptx) {
  if (ptx.find_first_not_of('\0', std::min(ptx.find('\0'), ptx.size())) != std::string_view::npos) {
    throw UnreadableData::Damaged("its PTX has a NUL byte in the middle");
  }
  const size_t directive = std::min(ptx.find(".target"), ptx.size());
  const TargetName target = TargetAfter(ptx.substr(directive), "sm_");
  return Image{.kind = FragmentKind::kPtx,
               .architecture = target.number,
               .suffix = target.suffix,
               .release = ReleaseIn(ptx.substr(0, directive))};
}

// NVVM's container gives no length. Its first field is usually the architecture, times ten.
Image InspectLtoIr(std::string_view ltoir) {
  const bool has_architecture = ReadAt<uint16_t>(ltoir, 24) == 1;
  return {FragmentKind::kLtoIr,
          has_architecture ? ReadAt<uint16_t>(ltoir, 26).value_or(0) / 10 : 0};
}

}  // namespace

Images InspectFragment(std::string_view data) {
  Images images;
  switch (KindOfFragment(data)) {
    case FragmentKind::kPtx:
      images.push_back(InspectPtx(data));
      break;
    case FragmentKind::kCubin:
      images.push_back(InspectCubin(data));
      break;
    case FragmentKind::kLtoIr:
      images.push_back(InspectLtoIr(data));
      break;
    case FragmentKind::kFatbin:
      InspectFatbin(data, images);
      break;
    case FragmentKind::kObject:
      InspectObject(data, images);
      break;
    case FragmentKind::kLibrary:
      InspectLibrary(data, images);
      break;
    case FragmentKind::kSource:
    case FragmentKind::kUnknown:
      if (IsUtf16(data)) throw UnreadableData("is UTF-16 text; save it as UTF-8");
      throw UnreadableData(
          data.empty() ? "is empty"
                       : "is damaged, or is not LTO-IR, PTX, a cubin, a fatbin, a host object or "
                         "a static library");
  }
  return images;
}

}  // namespace cubind::linking
