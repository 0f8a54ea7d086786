# Secrets are read from .env in this directory. `sketchseek cluster secrets` prints its contents.
name: sketchseek

x-security: &security
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 5s
  retries: 3
  # The first start compiles the encoder.
  start_period: 5m

x-stores: &stores
  SKETCHSEEK_BUCKET: http://store:9000/sketchseek
  AWS_ACCESS_KEY_ID: &access-key ${AWS_ACCESS_KEY_ID:?create .env with `sketchseek cluster secrets`}
  AWS_SECRET_ACCESS_KEY: &secret-key ${AWS_SECRET_ACCESS_KEY:?create .env with `sketchseek cluster secrets`}
  SKETCHSEEK_REDIS: redis://:${REDIS_PASSWORD:?create .env with `sketchseek cluster secrets`}@redis:6379

x-dask: &dask
  SKETCHSEEK_DASK: tls://dask-scheduler:8786
  SKETCHSEEK_DASK_TLS: &dask-identity ${SKETCHSEEK_DASK_TLS:?create .env with `sketchseek cluster secrets`}

x-service: &service
  <<: *security
  image: ${SKETCHSEEK_IMAGE:-sketchseek}
  # The services share one cache, so the encoder is compiled once.
  volumes: ["cache:/cache"]
  tmpfs: [/tmp]
  networks: [inside]

x-worker: &worker
  <<: *service
  environment: *stores
  depends_on:
    redis: {condition: service_healthy}
    store: {condition: service_healthy}
  stop_grace_period: 2m
  healthcheck:
    <<: *healthcheck
    test: [CMD, python, -c, &fetch "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])", "http://127.0.0.1:9100/metrics"]

services:
  gateway:
    <<: *worker
    build:
      context: .
    command: sketchseek worker gateway --host 0.0.0.0 --port 8765
    environment:
      <<: *stores
      SKETCHSEEK_READ_TOKEN: ${SKETCHSEEK_READ_TOKEN:?create .env with `sketchseek cluster secrets`}
      SKETCHSEEK_WRITE_TOKEN: ${SKETCHSEEK_WRITE_TOKEN:?create .env with `sketchseek cluster secrets`}
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1}:${GATEWAY_PORT:-8765}:8765"]
    networks: [inside, outside]
    # Uploads are spooled to /tmp, so it is a volume instead of a tmpfs.
    volumes: ["cache:/cache", /tmp]
    tmpfs: []
    stop_grace_period: 30s
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8765/readyz"]

  render:
    <<: *worker
    command: sketchseek worker render --host 0.0.0.0 --port 9100
    # Rendering one model may take up to ten minutes.
    stop_grace_period: 11m

  features:
    <<: *worker
    command: sketchseek worker features --host 0.0.0.0 --port 9100

  ranking:
    <<: *worker
    command: sketchseek worker ranking --host 0.0.0.0 --port 9100
    environment:
      <<: [*stores, *dask]

  semantic:
    <<: *worker
    command: sketchseek worker semantic --host 0.0.0.0 --port 9100

  query:
    <<: *worker
    command: sketchseek worker query --host 0.0.0.0 --port 9100

  dask-scheduler:
    <<: *service
    command: sketchseek worker dask-scheduler --host 0.0.0.0 --port 8786
    environment:
      SKETCHSEEK_DASK_TLS: *dask-identity
    healthcheck:
      <<: &dask-healthcheck
        <<: *healthcheck
        # Dask logs a failed TLS handshake for each check.
        interval: 1m
      test: [CMD, python, -c, &connect "import socket, sys; socket.create_connection(sys.argv[1].split(':'))", "127.0.0.1:8786"]

  dask-worker:
    <<: *service
    # A worker advertises the address from which it reaches the scheduler, so each replica has its own.
    command: sketchseek worker dask-worker --host 0.0.0.0 --port 8788
    environment: *dask
    depends_on:
      dask-scheduler: {condition: service_healthy}
    healthcheck:
      <<: *dask-healthcheck
      test: [CMD, python, -c, *connect, "127.0.0.1:8788"]

  redis:
    <<: *security
    image: ${REDIS_IMAGE:-redis:8-alpine}
    user: "999:999"
    # Redis needs no persistence. The password is passed on standard input, because `ps` shows arguments to all users.
    command:
      - sh
      - -c
      - |
        exec redis-server - --bind 0.0.0.0 --port 6379 --save "" <<END
        requirepass "$$REDISCLI_AUTH"
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    networks: [inside]
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]

  store:
    <<: *security
    # Silo is a fork of MinIO, whose official image is no longer published. A replacement must accept MinIO's
    # arguments, and include curl.
    image: ${STORE_IMAGE:-pgsty/silo:RELEASE.2026-11-12T00-00-00Z}
    command: server /data --address 0.0.0.0:9000
    environment:
      MINIO_ROOT_USER: *access-key
      MINIO_ROOT_PASSWORD: *secret-key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["store:/data"]
    tmpfs: [/tmp]
    networks: [inside]
    healthcheck:
      <<: *healthcheck
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/live"]

networks:
  inside:
    internal: true
  outside:

volumes:
  cache:
  store:
