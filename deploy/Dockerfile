FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /opt/pawl/
COPY src /opt/pawl/src
RUN pip install --no-cache-dir '/opt/pawl[server,postgres,otel]'

RUN useradd --create-home pawl
USER pawl
RUN mkdir /home/pawl/blobs
WORKDIR /home/pawl
