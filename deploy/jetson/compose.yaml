# A Jetson worker in Docker, instead of deploy/join.sh. docs/farm.md has the steps.
name: gapfarm-board

x-host-file: &host-file
  type: bind
  read_only: true
  bind: {create_host_path: false}

services:
  worker:
    build:
      context: ../..
      dockerfile: deploy/jetson/Dockerfile
      args:
        BASE: ${BASE:?name an image with CUDA torch for this JetPack}
    runtime: nvidia
    group_add: ["${RENDER_GID:?give the id of the group named render}"]
    restart: unless-stopped
    stop_grace_period: 1m
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}
    uts: host  # the worker is named after the board
    env_file: ../../farm.env
    environment:
      # Docker masks the device tree in the container's own /sys.
      GAPFARM_SYSFS_ROOT: /host/sys
      NVIDIA_VISIBLE_DEVICES: all
    volumes:
      - {<<: *host-file, source: /sys, target: /host/sys}
      - {<<: *host-file, source: /proc/stat, target: /host/proc/stat}
      - {<<: *host-file, source: /etc/nv_tegra_release, target: /host/etc/nv_tegra_release}
      - {<<: *host-file, source: /etc/nvpmodel.conf, target: /host/etc/nvpmodel.conf}
      - {<<: *host-file, source: /var/lib/nvpmodel, target: /host/var/lib/nvpmodel}
      - /etc/gapfarm:/etc/gapfarm:ro  # the certificate, if the farm uses TLS
