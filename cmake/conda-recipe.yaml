# scripts/release packs the files that it has built with this. The libraries that the archive
# bundles, and those that Ingot loads when a file needs them, come from conda-forge.
package:
  name: ingot-ml
  version: ${{ env.get("INGOT_VERSION") }}

source:
  path: ${{ env.get("INGOT_FILES") }}

build:
  script: cp -a bin include lib share "$PREFIX"
  dynamic_linking:
    binary_relocation: false

requirements:
  run:
    - __glibc >=2.28
    - libstdcxx >=14
    - fmt 12.1.*
    - libhwy 1.4.*
    - pcre2 10.47.*
    - libutf8proc 2.11.*
    - wgpu-native 27.0.4.*
    - libvulkan-loader
    - libcurl
    - openssl 3.*
    - libzlib
    - libjpeg-turbo 3.*
    - libpng 1.6.*
    - libwebp-base
    - libexif
    - libsndfile
    - soxr

about:
  summary: Trains, fine-tunes and serves language models on any GPU
  license: Apache-2.0
