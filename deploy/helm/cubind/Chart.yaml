apiVersion: v2
name: cubind
description: A persistent JIT compilation service for CUDA, on nodes without a GPU
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
