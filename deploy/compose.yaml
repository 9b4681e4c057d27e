name: pawl

x-pawl: &pawl
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  depends_on:
    database:
      condition: service_healthy
  environment:
    PAWL_STORE: postgresql://pawl@database/pawl
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    PAWL_BLOBS: /home/pawl/blobs
    # These are passed on where they are set.
    PAWL_MODEL:
    PAWL_BASE_URL:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    OPENROUTER_API_KEY:
    CHUTES_API_KEY:
  # On several machines, set PAWL_BLOBS to an s3:// URL in place of this volume.
  volumes:
    - blobs:/home/pawl/blobs
  # bubblewrap makes namespaces and mounts /proc, which Docker's defaults forbid.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: pawl
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, "127.0.0.1", --username, pawl]
      interval: 2s
      retries: 30

  server:
    <<: *pawl
    command: [pawl, serve, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *pawl
    command: [pawl, worker]
    deploy:
      replicas: 3

volumes:
  database:
  blobs:
