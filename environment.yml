# Everything that Ingot is built and checked with. `scripts/setup` installs the first part, and
# `scripts/setup --all` the rest too.
name: ingot
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config
  - python=3.12
  - pip
  - libvulkan-headers=1.4.341
  - libvulkan-loader=1.4.341
  - vulkan-memory-allocator=3.3
  - wgpu-native=27.0.4
  - webgpu-headers=0.0.0.2024.11.12.bac5208
  - libhwy=1.4
  - nlohmann_json=3.12
  - cli11=2.7
  - fmt=12.1
  - pcre2=10.47
  - libutf8proc=2.11
  - libcurl=8.23
  - zlib=1.3
  - cpp-httplib=0.43
  # For tests and checks only.
  - gtest=1.17
  - gmock=1.17
  - mesa-lavapipe=26.2
  - vulkan-validation-layers=1.4.341
  - openmpi=4.1
  - clang-tools=22.1
  - clang-22=22.1
  - pytorch-cpu=2.13
  - transformers=5.17
  - peft=0.18
  - llama.cpp=9222=cpu_*
  - openai=2.29
  - anthropic=1.4
  - jsonschema=4.26
  - nanobind=2.12
  - scikit-build-core
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - mypy=1.20
