# The server, with NVRTC, nvJitLink and CUDA's headers. It needs no GPU and no driver.
#
#   docker build --file deploy/Dockerfile --tag cubind:0.1.0 .

ARG BASE=debian:12-slim

FROM $BASE AS tools
WORKDIR /src
COPY scripts/setup.bash scripts/
RUN bash -ec 'source scripts/setup.bash; install_packages patchelf; find_toolkit'

# The toolchain that the server offers. For unchanged programs, name the versions that they load.
FROM tools AS toolchain
ARG CUDA_WHEELS="nvidia-cuda-nvrtc==13.0.88 nvidia-nvjitlink==13.0.88 \
nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88 nvidia-cuda-runtime==13.0.96 \
nvidia-curand==10.4.0.35"
RUN bash -ec 'source scripts/setup.bash; fetch_wheels /opt/cuda $CUDA_WHEELS' \
 && find /opt/cuda \( -name '*.a' -o -name '*.alt.so*' -o -name 'libcurand*' -o -name 'libcudart*' \) \
      -delete

FROM tools AS build
ARG CMAKE_OPTIONS=""
COPY . .
RUN bash -ec 'source scripts/setup.bash; prepare_buckets; \
      configure "$bucket_option" -DCUBIND_BUILD_{TESTS,BENCHMARKS,EXAMPLES}=OFF $CMAKE_OPTIONS; \
      compile all' \
 && cd build && cpack -G TGZ \
 && mkdir /opt/cubind && tar -xzf cubind-*.tar.gz -C /opt/cubind --strip-components=1

FROM $BASE
RUN useradd --uid 10001 --user-group --no-log-init --shell /usr/sbin/nologin \
      --home-dir /var/cache/cubind cubind \
 && install --directory --owner cubind --group cubind --mode 0700 /var/cache/cubind
# The authorities that a shared cache's certificate may come from.
COPY --from=tools /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=toolchain /opt/cuda /opt/cuda
COPY --from=build /opt/cubind /opt/cubind
ENV PATH=/opt/cubind/bin:/usr/local/bin:/usr/bin:/bin \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    CUBIND_TOOLCHAIN=/opt/cuda \
    CUBIND_CACHE_DIR=/var/cache/cubind
USER 10001:10001
EXPOSE 7420 7421
ENTRYPOINT ["cubind"]
CMD ["serve"]
