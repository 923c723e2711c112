# Any image with Rust, a C compiler, a static glibc 2.36 or later, and a CA bundle.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# With --target, RUSTFLAGS stays away from procedural macros, which cannot be static.
# Packed relocations save half a megabyte. The program is run once, since an older glibc cannot read them.
RUN target=$(rustc --print host-tuple) && \
    RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs' \
    cargo build --release --locked --target "$target" && \
    "target/$target/release/pmu-exporter" --version && \
    install -D -t /image "target/$target/release/pmu-exporter" && \
    install -D -m 644 -t /image/licenses LICENSE NOTICE && \
    install -D -m 644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt

FROM scratch
LABEL org.opencontainers.image.title="pmu-exporter" \
      org.opencontainers.image.description="CPU performance counters per CPU and per cgroup, for Prometheus and OpenTelemetry" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
# No USER: container runtimes give added capabilities to uid 0 alone.
EXPOSE 10910
ENTRYPOINT ["/pmu-exporter"]
