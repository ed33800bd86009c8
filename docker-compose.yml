# docker compose run --rm --build job      starts a cluster and runs the demo on it
# docker compose up -d --scale worker=8    gives it more workers
#
# Whoever reaches a Dask scheduler can run code on it, so its port is not published.

x-nbdask: &nbdask
  build: .
  user: nbdask
  init: true
  volumes:
    - data:/data
    - kernels:/kernels
  environment:
    NUMBA_CACHE_DIR: /kernels

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  scheduler:
    <<: *nbdask
    command: [dask, scheduler, --host, "scheduler", --port, "8786", --dashboard-address, "0.0.0.0:8787"]
    restart: unless-stopped
    ports:
      - "127.0.0.1:8787:8787"
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  worker:
    <<: *nbdask
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GiB, --dashboard-address, "127.0.0.1:8790"]
    deploy:
      replicas: 2
      # A little above Dask's own limit, so that Dask spills before the kernel kills.
      resources:
        limits:
          memory: 4608M
    restart: unless-stopped
    depends_on:
      scheduler:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  job:
    <<: *nbdask
    command: [nbdask, demo, /data/demo, --scheduler, "tcp://scheduler:8786"]
    profiles: [job]
    restart: "no"
    depends_on:
      worker:
        condition: service_healthy

volumes:
  data:
  kernels:
