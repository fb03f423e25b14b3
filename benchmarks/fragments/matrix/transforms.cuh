// Four transforms, and four epilogues.
#pragma once

#define TRANSFORM(name, value)                                   \
  struct name {                                                  \
    __device__ float operator()(float x) const { return value; } \
  }

TRANSFORM(Square, x* x);
TRANSFORM(Sine, sinf(x));
TRANSFORM(Logarithm, log1pf(fabsf(x)));
TRANSFORM(Gaussian, expf(-x* x));

TRANSFORM(Keep, x);
TRANSFORM(Rectify, fmaxf(x, 0));
TRANSFORM(Squash, tanhf(x));
TRANSFORM(Gelu, 0.5f * x * (1 + erff(x * 0.70710678f)));
