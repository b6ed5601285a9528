FROM debian:bookworm-slim AS base
# For document skills. An empty value makes a much smaller image.
ARG OFFICE_PROGRAMS="fonts-liberation libreoffice-calc libreoffice-writer pandoc poppler-utils qpdf tesseract-ocr"
RUN apt-get update \
 && apt-get install -y --no-install-recommends $OFFICE_PROGRAMS \
      bubblewrap ca-certificates curl git python3 redis-server tini util-linux \
 && rm -rf /var/lib/apt/lists/*
# Debian's npm is too old to refuse dependencies from URLs.
COPY --from=node:24-bookworm-slim /usr/local /usr/local

FROM base AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /src
COPY requirements/uv.txt requirements/run.txt requirements/
RUN python3 -m venv /opt/uv \
 && /opt/uv/bin/pip install --require-hashes -r requirements/uv.txt \
 && python3 -m venv --without-pip /opt/pulsegate \
 && /opt/uv/bin/uv pip install --python /opt/pulsegate --no-cache --compile-bytecode \
      --require-hashes -r requirements/run.txt
COPY pyproject.toml README.md ./
COPY deploy/pulsegate.pth deploy/
COPY agent agent
COPY channels channels
COPY gateway gateway
RUN /opt/uv/bin/uv pip install --python /opt/pulsegate --no-cache --compile-bytecode --no-deps .
RUN /opt/pulsegate/bin/pulsegate workbench --shared
# Never loaded: the web pages and bytecode of litellm's proxy server, numpy's tests, and the
# bytecode of Twilio's other products.
RUN cd /opt/pulsegate/lib/python3*/site-packages \
 && rm -rf litellm/proxy/_experimental/out litellm/proxy/scalar numpy/tests numpy/*/tests \
 && find litellm/proxy twilio/rest/*/ -path twilio/rest/api/ -prune \
      -o -name __pycache__ -prune -exec rm -r {} +

FROM base
COPY --from=build /opt/pulsegate /opt/pulsegate
RUN useradd --uid 1000 --home-dir /data --no-create-home pulsegate \
 && install -d -o pulsegate -g pulsegate -m 700 /data /config /cache
# The last three win over the config file, so the one that you use on a host works here.
ENV PATH=/opt/pulsegate/bin:$PATH \
    LANG=C.UTF-8 \
    PULSEGATE_CONFIG=/config/pulsegate.toml \
    PULSEGATE_HOME=/data \
    XDG_CACHE_HOME=/cache \
    PULSEGATE_DATA_DIR=/data \
    PULSEGATE_LISTEN=0.0.0.0:8080 \
    PULSEGATE_ADMIN_LISTEN=0.0.0.0:8081
USER 1000:1000
WORKDIR /config
# Each container has a /cache of its own: search indexes must not lie on a shared volume.
VOLUME /data /cache
EXPOSE 8080 8081
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["tini", "--", "pulsegate"]
CMD ["serve", "--supervised"]
