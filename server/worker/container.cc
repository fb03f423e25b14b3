#include "server/worker/container.h"

#include <ar.h>
#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/cuda/arch.h"
#include "base/cuda/elf.h"
#include "base/status.h"
#include "base/text.h"

namespace cubind::worker {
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
absl::string_view WordAfter(absl::string_view text, absl::string_view marker,
                            absl::string_view characters) {
  const size_t start = text.find(marker);
  if (start == absl::string_view::npos) return "";
  text = text.substr(start + marker.size(), 8);
  return text.substr(0, text.find_first_not_of(characters));
}

Arch TargetAfter(absl::string_view text, absl::string_view marker) {
  return Arch::Parse(WordAfter(text, marker, "0123456789af")).value_or(Arch());
}

std::string ReleaseIn(absl::string_view text) {
  return std::string(WordAfter(text, ", release ", "0123456789."));
}

absl::StatusOr<Image> InspectCubin(absl::string_view cubin) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ElfSection> sections, SectionsOf(cubin));
  const Elf64_Ehdr header = *ReadAt<Elf64_Ehdr>(cubin, 0);
  Image image{.kind = FragmentKind::kCubin, .is_relocatable = header.e_type == ET_REL};
  if (header.e_ident[EI_ABIVERSION] < 8) {
    constexpr uint32_t kChipAlone = 0x800;
    image.architecture = static_cast<int>(header.e_flags & 0xff);
    image.suffix = (header.e_flags & kChipAlone) != 0 ? 'a' : '\0';
    image.release = absl::StrCat(header.e_version / 10, ".", header.e_version % 10);
    return image;
  }
  // Version 8 of the ABI moved the architecture up by a byte, and has a note of how ptxas ran.
  image.architecture = static_cast<int>((header.e_flags >> 8) & 0xff);
  for (const ElfSection& section : sections) {
    if (section.name != ".note.nv.tkinfo") continue;
    image.suffix = TargetAfter(section.data, "-arch sm_").suffix;
    image.release = ReleaseIn(section.data);
  }
  return image;
}

// Unpacks just enough of a compressed cubin to tell whether it is relocatable.
absl::StatusOr<bool> IsRelocatableWhenUnpacked(const FatbinEntry& entry, absl::string_view packed) {
  Elf64_Ehdr header{};
  if ((entry.flags & FatbinEntry::kLz4) != 0) {
    LZ4_decompress_safe_partial(packed.data(), reinterpret_cast<char*>(&header),
                                static_cast<int>(packed.size()), sizeof header, sizeof header);
  } else {
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd(ZSTD_createDCtx(),
                                                                    ZSTD_freeDCtx);
    ZSTD_inBuffer input{packed.data(), packed.size(), 0};
    ZSTD_outBuffer output{&header, sizeof header, 0};
    ZSTD_decompressStream(zstd.get(), &output, &input);
  }
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return Damaged("a cubin does not unpack");
  return header.e_type == ET_REL;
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
absl::StatusOr<Images> MembersOf(const FatbinEntry& entry, absl::string_view header) {
  Images members;
  uint64_t offset = uint64_t{entry.options_offset} + 2 * sizeof(uint32_t);
  for (uint32_t left = ReadAt<uint32_t>(header, entry.options_offset).value_or(0); left > 0;
       --left) {
    const auto member = ReadAt<FatbinEntry>(header, offset);
    if (!member || member->header_size > entry.uncompressed_size ||
        member->size > entry.uncompressed_size - member->header_size) {
      return Damaged("a concatenated image passes its end");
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

absl::Status InspectEntry(const FatbinEntry& entry, absl::string_view header,
                          absl::string_view payload, Images& images) {
  const bool is_packed = (entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd)) != 0;
  if (is_packed && entry.compressed_size > payload.size()) {
    return Damaged("a compressed image passes its end");
  }
  Images found;
  if (entry.kind == FatbinEntry::kConcatenated) {
    CUBIND_ASSIGN_OR_RETURN(found, MembersOf(entry, header));
  } else if (const std::optional<Image> image = ImageOf(entry)) {
    found = {*image};
  }
  if (found.empty()) return absl::OkStatus();

  bool is_relocatable = true;
  if (found.front().kind == FragmentKind::kCubin && is_packed) {
    CUBIND_ASSIGN_OR_RETURN(
        is_relocatable, IsRelocatableWhenUnpacked(entry, payload.substr(0, entry.compressed_size)));
  } else if (found.front().kind == FragmentKind::kCubin) {
    CUBIND_ASSIGN_OR_RETURN(found.front(), InspectCubin(payload));
    is_relocatable = found.front().is_relocatable;
  }
  for (Image& image : found) {
    image.is_relocatable = is_relocatable;
    images.push_back(std::move(image));
  }
  return absl::OkStatus();
}

// Returns the size of the fatbin at the start of `data`.
absl::StatusOr<size_t> InspectFatbin(absl::string_view data, Images& images) {
  const auto header = ReadAt<FatbinHeader>(data, 0);
  auto entries = header ? Slice(data, header->header_size, header->size) : std::nullopt;
  if (!entries || header->header_size < sizeof(FatbinHeader) ||
      KindOfFragment(data) != FragmentKind::kFatbin) {
    return Damaged("its fatbin is shorter than the header says");
  }
  while (!entries->empty()) {
    const auto entry = ReadAt<FatbinEntry>(*entries, 0);
    const auto payload = entry ? Slice(*entries, entry->header_size, entry->size) : std::nullopt;
    if (!payload || entry->header_size < sizeof(FatbinEntry) ||
        entry->options_offset > entry->header_size ||
        uint64_t{entry->name_offset} + entry->name_size > entry->header_size) {
      return Damaged("an image passes the end of its fatbin");
    }
    CUBIND_RETURN_IF_ERROR(
        InspectEntry(*entry, entries->substr(0, entry->header_size), *payload, images));
    entries->remove_prefix(entry->header_size + entry->size);
  }
  return header->header_size + header->size;
}

absl::Status InspectObject(absl::string_view object, Images& images) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ElfSection> sections, SectionsOf(object));
  for (const ElfSection& section : sections) {
    // nvJitLink skips the section in which nvcc puts code that was built without -rdc.
    if (section.name == ".nv_fatbin") images.push_back({FragmentKind::kCubin, 0, false});
    if (section.name != "__nv_relfatbin") continue;
    for (absl::string_view rest = section.data; !rest.empty();) {
      CUBIND_ASSIGN_OR_RETURN(const size_t size, InspectFatbin(rest, images));
      rest.remove_prefix(std::min(rest.find_first_not_of('\0', size), rest.size()));
    }
  }
  return absl::OkStatus();
}

absl::Status InspectLibrary(absl::string_view library, Images& images) {
  // The index lists where members start, which shows a library cut between two of them.
  uint32_t last_indexed = 0;
  for (size_t offset = SARMAG; offset < library.size();) {
    const auto header = ReadAt<ar_hdr>(library, offset);
    uint64_t size = 0;
    if (!header || std::memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0 ||
        !absl::SimpleAtoi(absl::string_view(header->ar_size, sizeof header->ar_size), &size) ||
        !Slice(library, offset + sizeof(ar_hdr), size)) {
      return Damaged("a member passes the end of the library");
    }
    const absl::string_view member = library.substr(offset + sizeof(ar_hdr), size);
    const FragmentKind kind = KindOfFragment(member);
    if (header->ar_name[0] == '/' && header->ar_name[1] == ' ') {
      const uint64_t symbols = __builtin_bswap32(ReadAt<uint32_t>(member, 0).value_or(0));
      last_indexed = __builtin_bswap32(ReadAt<uint32_t>(member, 4 * symbols).value_or(0));
    } else if (kind == FragmentKind::kObject) {
      CUBIND_RETURN_IF_ERROR(InspectObject(member, images));
    } else if (kind == FragmentKind::kFatbin) {
      CUBIND_RETURN_IF_ERROR(InspectFatbin(member, images).status());
    } else if (kind == FragmentKind::kCubin) {
      CUBIND_ASSIGN_OR_RETURN(images.emplace_back(), InspectCubin(member));
    }
    offset += sizeof(ar_hdr) + size + size % 2;
  }
  return last_indexed < library.size() ? absl::OkStatus() : Damaged("the library lacks members");
}

absl::StatusOr<Image> InspectPtx(absl::string_view ptx) {
  if (ptx.find_first_not_of('\0', std::min(ptx.find('\0'), ptx.size())) !=
      absl::string_view::npos) {
    return Damaged("its PTX has a NUL byte in the middle");
  }
  const size_t directive = std::min(ptx.find(".target"), ptx.size());
  const Arch target = TargetAfter(ptx.substr(directive), "sm_");
  return Image{.kind = FragmentKind::kPtx,
               .architecture = target.number,
               .suffix = target.suffix,
               .release = ReleaseIn(ptx.substr(0, directive))};
}

// NVVM's container gives no length. Its first field is usually the architecture, times ten.
Image InspectLtoIr(absl::string_view ltoir) {
  const bool has_architecture = ReadAt<uint16_t>(ltoir, 24) == 1;
  return {FragmentKind::kLtoIr,
          has_architecture ? ReadAt<uint16_t>(ltoir, 26).value_or(0) / 10 : 0};
}

}  // namespace

absl::StatusOr<Images> InspectFragment(absl::string_view data) {
  Images images;
  switch (KindOfFragment(data)) {
    case FragmentKind::kPtx: {
      CUBIND_ASSIGN_OR_RETURN(images.emplace_back(), InspectPtx(data));
      break;
    }
    case FragmentKind::kCubin: {
      CUBIND_ASSIGN_OR_RETURN(images.emplace_back(), InspectCubin(data));
      break;
    }
    case FragmentKind::kLtoIr:
      images.push_back(InspectLtoIr(data));
      break;
    case FragmentKind::kFatbin:
      CUBIND_RETURN_IF_ERROR(InspectFatbin(data, images).status());
      break;
    case FragmentKind::kObject:
      CUBIND_RETURN_IF_ERROR(InspectObject(data, images));
      break;
    case FragmentKind::kLibrary:
      CUBIND_RETURN_IF_ERROR(InspectLibrary(data, images));
      break;
    case FragmentKind::kSource:
    case FragmentKind::kUnknown:
      if (IsUtf16(data)) return absl::InvalidArgumentError("is UTF-16 text; save it as UTF-8");
      return absl::InvalidArgumentError(
          data.empty() ? "is empty"
                       : "is damaged, or is not LTO-IR, PTX, a cubin, a fatbin, a host object or "
                         "a static library");
  }
  return images;
}

}  // namespace cubind::worker
