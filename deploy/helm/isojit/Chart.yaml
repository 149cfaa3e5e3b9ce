apiVersion: v2
name: isojit
description: A cluster of JIT compilers, with HAProxy in front
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
