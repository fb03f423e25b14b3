# Two replicas behind one Valkey, with Prometheus and Grafana. Run ./make-secrets first.
name: cubind

x-replica: &replica
  image: cubind:0.1.0
  command:
    - serve
    - --listen=tls://0.0.0.0:7420
    - --http=0.0.0.0:7421
    - --tls-cert=/run/secrets/tls.crt
    - --tls-key=/run/secrets/tls.key
    - --token-file=/run/secrets/token
    - --admin-token-file=/run/secrets/admin-token
    - --shared-cache=redis://valkey:6379
    - --shared-cache-password-file=/run/secrets/valkey-password
    - --shared-cache-secret-file=/run/secrets/shared-cache-secret
    - --workers=2
    - --job-memory=2GiB
  # The workers' limits, and 2 GiB for the daemon and its precompiled headers.
  mem_limit: 6g
  secrets: [tls.crt, tls.key, token, admin-token, valkey-password, shared-cache-secret]
  networks:
    default:
      aliases: [cubind]
  healthcheck:
    test: [CMD, cubind, stats, --server, unix:/var/cache/cubind/run/daemon.sock]
    interval: 10s
  stop_grace_period: 330s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  replica-1:
    <<: *replica
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    volumes: [cache-1:/var/cache/cubind]
    ports: ["${BIND_ADDRESS:-127.0.0.1}:7431:7420"]

  replica-2:
    <<: *replica
    # It runs the image that is built for the first.
    pull_policy: never
    depends_on: [replica-1]
    volumes: [cache-2:/var/cache/cubind]
    ports: ["${BIND_ADDRESS:-127.0.0.1}:7432:7420"]

  valkey:
    image: valkey/valkey:8.1
    user: valkey
    command:
      - sh
      - -c
      - >-
        exec valkey-server --port 6379 --save '' --maxmemory 1gb --maxmemory-policy allkeys-lru
        --requirepass "$$(cat /run/secrets/valkey-password)"
    secrets: [valkey-password]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/monitoring/alerts.yaml:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/monitoring/dashboard.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../monitoring/dashboard.json:/etc/monitoring/dashboard.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  cache-1:
  cache-2:
  metrics:

secrets:
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}
  token: {file: secrets/token}
  admin-token: {file: secrets/admin-token}
  valkey-password: {file: secrets/valkey-password}
  shared-cache-secret: {file: secrets/shared-cache-secret}
