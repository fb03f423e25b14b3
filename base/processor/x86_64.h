#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/user.h>

#include <cstdint>

// Include base/processor/processor.h. Nothing here may need a library.
namespace cubind::processor {

// The folder of Debian's libraries under lib/, and of a CUDA toolkit's files under targets/.
inline constexpr char kMultiarchName[] = "x86_64-linux-gnu";
inline constexpr char kCudaTargetName[] = "x86_64-linux";

// For each turn of a loop that waits without a system call.
inline void Pause() { __builtin_ia32_pause(); }

// Whether the loader fills a slot with the address of an imported symbol.
constexpr bool IsImport(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}

// What seccomp calls the system calls of this processor's own programs.
inline constexpr uint32_t kSystemCallArchitecture = AUDIT_ARCH_X86_64;

// A traced thread at a system call, as PTRACE_GETREGSET gives it.
struct Registers {
  seccomp_data Call() const {
    return {.nr = static_cast<int>(all.orig_rax),
            .arch = kSystemCallArchitecture,
            .args = {all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9}};
  }
  int64_t result() const { return static_cast<int64_t>(all.rax); }
  void set_result(int64_t value) { all.rax = value; }

  user_regs_struct all{};
};

}  // namespace cubind::processor

// Defines the function `name`, of up to three integers or pointers. It calls `decide` with those
// and its own return address. `decide` returns a struct of two pointers: the result, or null and a
// function to jump to, which then sees the caller's own return address.
#define CUBIND_DEFINE_JUMPING_WRAPPER(name, decide) \
  asm(".pushsection .text\n"                        \
      ".globl " #name                               \
      "\n"                                          \
      ".type " #name ", @function\n" #name          \
      ":\n"                                         \
      ".cfi_startproc\n"                            \
      "endbr64\n"                                   \
      ".irp register, %rdi, %rsi, %rdx\n"           \
      "push \\register\n"                           \
      ".cfi_adjust_cfa_offset 8\n"                  \
      ".endr\n"                                     \
      "mov 24(%rsp), %rcx\n"                        \
      "call " #decide                               \
      "\n"                                          \
      "mov %rdx, %r11\n"                            \
      ".irp register, %rdx, %rsi, %rdi\n"           \
      "pop \\register\n"                            \
      ".cfi_adjust_cfa_offset -8\n"                 \
      ".endr\n"                                     \
      "test %rax, %rax\n"                           \
      "jz 1f\n"                                     \
      "ret\n"                                       \
      "1: jmp *%r11\n"                              \
      ".cfi_endproc\n"                              \
      ".size " #name ", . - " #name                 \
      "\n"                                          \
      ".popsection")
