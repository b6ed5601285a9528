# One daemon, two extra workers and Redis. docs/guides/deploying.md has the steps.
name: pulsegate

x-pulsegate: &pulsegate
  build: ..
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    redis: { condition: service_healthy }
  environment:
    PULSEGATE_REDIS_URL: redis://redis:6379
  env_file:
    - { path: ../config/pulsegate.env, required: false }
  volumes:
    # A folder, not the file: an editor replaces the file, and a mount would keep the old one.
    - ../config:/config
    - data:/data
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # bubblewrap needs these three for its user namespace, its mounts and its own /proc.
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

services:
  serve:
    <<: *pulsegate
    ports:
      - "8080:8080"
      - "127.0.0.1:8081:8081"

  worker:
    <<: *pulsegate
    command: [worker, --supervised]
    deploy: { replicas: 2 }
    healthcheck: { disable: true } # A worker has no listener. It exits when it is unwell.

  redis:
    image: redis:7.2-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 10m

volumes:
  data:
  redis:
