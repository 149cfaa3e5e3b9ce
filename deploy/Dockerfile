# A worker's image, with Cranelift as its compiler. Build it from the repository's root:
#
#   docker build -f deploy/Dockerfile -t isojit-worker .
#
# For another compiler, add its program to this image. This file has not been run: see docs/cluster.md.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p isojit-server -p isojit-cli

FROM debian:bookworm-slim
COPY --from=build /source/target/release/isojitd /source/target/release/isojit /usr/local/bin/
USER 65532:65532
EXPOSE 7411 9464
ENTRYPOINT ["isojitd"]
CMD ["worker", "--listen", "0.0.0.0:7411", "--metrics", "0.0.0.0:9464", "--tls", "/etc/isojit/tls", "--", "isojit"]
