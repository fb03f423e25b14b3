# A project of its own, which `run` builds and measures.
cmake_minimum_required(VERSION 3.25)
project(matrix LANGUAGES CXX)
find_package(cubind REQUIRED)

cubind_add_fragments(pieces NAME Kernel NAMESPACE matrix SOURCE kernel.cu
  PARAMETERS "int Items" MATRIX [=[{"Items": [2, 4, 8, 16]}]=])
cubind_add_fragments(pieces NAME Transform NAMESPACE matrix SOURCE stage.cu
  PARAMETERS "enum Function"
  MATRIX [=[{"Symbol": ["transform"], "Function": ["Square", "Sine", "Logarithm", "Gaussian"]}]=])
cubind_add_fragments(pieces NAME Epilogue NAMESPACE matrix SOURCE stage.cu
  PARAMETERS "enum Function"
  MATRIX [=[{"Symbol": ["epilogue"], "Function": ["Keep", "Rectify", "Squash", "Gelu"]}]=])
