#pragma once
#include "b.cuh"
#include "détail x/c.cuh"
#define A (7000 + B + C)
