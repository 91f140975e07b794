# From the repository's root: docker build --file deploy/Dockerfile --tag ziplake .
# librdkafka and its OpenSSL are built from source, with the C compiler, make and perl that this image has.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin ziplake && cp target/release/ziplake /usr/local/bin/

FROM debian:bookworm-slim
# The certificates are for TLS to storage, catalogs and sources; curl is for health checks.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --no-create-home ziplake \
    && install --directory --owner ziplake /var/lib/ziplake /var/cache/ziplake
COPY --from=build /usr/local/bin/ziplake /usr/local/bin/
USER 10001
WORKDIR /var/lib/ziplake
ENV ZIPLAKE_WAREHOUSE=/var/lib/ziplake/warehouse ZIPLAKE_DISK_CACHE=/var/cache/ziplake
VOLUME /var/lib/ziplake
EXPOSE 8181
ENTRYPOINT ["ziplake"]
# Beyond loopback, this needs ZIPLAKE_TOKEN.
CMD ["serve", "--listen", "0.0.0.0:8181", "--commit-interval", "10s", "--log-format", "json"]
