# A farm's always-on host. Run `gapfarm credentials` first; docs/guides/set-up-a-farm.md has the rest.
name: gapfarm

x-service: &service
  restart: unless-stopped
  logging: {driver: local}  # rotates, unlike the default

x-checked: &checked
  interval: 10s
  timeout: 5s
  start_period: 60s

x-gapfarm: &gapfarm
  <<: *service
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &urls
    GAPFARM_DATABASE_URL: postgresql://gapfarm:${FARM_DATABASE_PASSWORD}@postgres:5432/gapfarm
    GAPFARM_BROKER_URL: redis://:${FARM_BROKER_PASSWORD}@redis:6379/0
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  postgres:
    <<: *service
    image: postgres:17-bookworm
    shm_size: 256mb
    stop_grace_period: 1m
    environment:
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256 --data-checksums
      POSTGRES_PASSWORD: ${FARM_ADMIN_PASSWORD:?run gapfarm credentials first}
      FARM_DATABASE_PASSWORD: ${FARM_DATABASE_PASSWORD:?run gapfarm credentials first}
      FARM_READER_PASSWORD: ${FARM_READER_PASSWORD:?run gapfarm credentials first}
    ports:
      - host_ip: ${FARM_ADDRESS:-127.0.0.1}
        published: ${FARM_DATABASE_PORT:-5432}
        target: 5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/host/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      <<: *checked
      # Logs in as gapfarm does, so it fails if .env and the database disagree on the password.
      test: PGPASSWORD="$$FARM_DATABASE_PASSWORD" psql -w -h 127.0.0.1 -p 5432 -U gapfarm -c 'SELECT 1'

  redis:
    <<: *service
    image: redis:7.4-bookworm
    user: redis
    entrypoint: [sh, /deploy/redis.sh]
    environment:
      FARM_BROKER_PASSWORD: ${FARM_BROKER_PASSWORD:?run gapfarm credentials first}
    ports:
      - host_ip: ${FARM_ADDRESS:-127.0.0.1}
        published: ${FARM_BROKER_PORT:-6379}
        target: 6379
    volumes:
      - redis:/data
      - ./deploy/host:/deploy:ro
    healthcheck:
      <<: *checked
      test: REDISCLI_AUTH="$$FARM_BROKER_PASSWORD" redis-cli -p 6379 ping | grep -q PONG

  serve:
    <<: *gapfarm
    build: {context: ., dockerfile: deploy/host/Dockerfile, target: serve}
    healthcheck:
      <<: *checked
      test: find "$$GAPFARM_HOME/serve.alive" -mmin -2 | grep -q .

  ui:
    <<: *gapfarm
    build: {context: ., dockerfile: deploy/host/Dockerfile, target: serve}
    command: [ui, --address, 0.0.0.0, --port, "8750"]
    environment:
      <<: *urls
      # With none in .env, the page draws its own, and `docker compose logs ui` shows them.
      GAPFARM_UI_TOKEN: ${FARM_UI_TOKEN:-}
      GAPFARM_UI_READ_TOKEN: ${FARM_UI_READ_TOKEN:-}
    ports:
      - host_ip: ${FARM_ADDRESS:-127.0.0.1}
        published: ${FARM_UI_PORT:-8750}
        target: 8750
    depends_on:
      serve: {condition: service_healthy}  # which has upgraded the database
    healthcheck:
      <<: *checked
      test: python -c "import socket; socket.create_connection(('127.0.0.1', 8750))"

  worker:
    <<: *gapfarm
    profiles: [cpu]
    build: {context: ., dockerfile: deploy/host/Dockerfile, target: worker}
    uts: host  # the worker is named after the machine
    stop_grace_period: 1m

volumes:
  postgres:
  redis:
