// Each template is there for int and float.
#pragma once

#include <cubind/cubind.h>

namespace poly {

// Replaces each x in the device's memory with x^3 + x^2 + x + 1.
template <typename T>
void Evaluate(T* values, int n, CUstream_st* stream = nullptr);

// Its kernel, for a machine that need have no GPU.
template <typename T>
cubind::Binary Compile(const std::string& target);

}  // namespace poly
