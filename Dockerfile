# One image for the sidecar, the worker, and the tap that `kreplay tap` copies out for a service.
# BASE_IMAGE needs Python 3.10 or later with venv. It need not be the service's Python.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
COPY . /source
RUN python3 -m venv --without-pip /opt/kreplay \
    && python3 -m venv /installer \
    && /installer/bin/pip --python /opt/kreplay/bin/python install --no-cache-dir "/source[encryption,protobuf,sql,studio]"

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="kreplay" \
      org.opencontainers.image.description="A flight recorder for Kafka services"
COPY --from=build /opt/kreplay /opt/kreplay
# The official images ship no bytecode for the standard library, and a read-only root could never cache it.
RUN python3 -c "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2)"
# For a store in a Docker volume: a new volume takes the owner of the folder that it is mounted on.
RUN mkdir -p /var/lib/kreplay && chown 65532:65532 /var/lib/kreplay
ENV PATH=/opt/kreplay/bin:${PATH} PYTHONUNBUFFERED=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["kreplay"]
CMD ["--help"]
