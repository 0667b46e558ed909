# Laid over compose.yaml by `gapfarm credentials --tls`. Paths start at the repository's root.

x-certificate: &certificate
  type: bind
  source: ./tls
  target: /tls
  read_only: true
  bind: {create_host_path: false}

services:
  postgres:
    command:
      - --ssl=on
      - --ssl_cert_file=/tls/farm.crt
      - --ssl_key_file=/tls/farm.key
      - --hba_file=/deploy/pg_hba.conf
    volumes:
      - *certificate
      - ./deploy/host:/deploy:ro

  redis:
    command: [
      --tls-port, "6380",
      --tls-cert-file, /tls/farm.crt,
      --tls-key-file, /tls/farm.key,
      --tls-auth-clients, "no",
    ]
    # The plain port stays inside Compose's own network.
    ports: !override
      - host_ip: ${FARM_ADDRESS:-127.0.0.1}
        published: ${FARM_BROKER_PORT:-6379}
        target: 6380
    volumes:
      - *certificate

  ui:  # Its user, the image's first system user, is 999 too, and so can read the key.
    command: [
      ui, --address, 0.0.0.0, --port, "8750",
      --certificate, /tls/farm.crt, --key, /tls/farm.key,
    ]
    volumes:
      - *certificate
