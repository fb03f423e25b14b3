#pragma once
struct Once {};
#define B 200
