# The archive that scripts/release makes, with the libraries that Ingot loads when it needs them.
# For NVIDIA's tensor cores in training, give a BASE that has cuBLAS and cuDNN.
ARG BASE=debian:12-slim
FROM $BASE

RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates libcurl4 libvulkan1 mesa-vulkan-drivers \
      libturbojpeg0 libpng16-16 libwebp7 libexif12 libsndfile1 libsoxr0 \
    && rm -rf /var/lib/apt/lists/*
ADD out/release/ingot-*.tar.gz /opt/
RUN ln -s /opt/ingot-*/bin/ingot /usr/local/bin/ingot

ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
EXPOSE 8080
ENTRYPOINT ["ingot"]
