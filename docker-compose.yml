# python3 deploy/make_env.py && docker compose up --build --wait
# docs/deployment.md describes each part.
name: stream-rec

x-server: &server
  restart: unless-stopped
  logging:
    driver: local  # Rotates, which the default driver does not.

x-stream-rec: &stream-rec
  <<: *server
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  volumes:
    - ./deploy/settings.toml:/etc/stream-rec.toml:ro
    - numba-cache:/var/cache/numba
  depends_on:
    redis: {condition: service_healthy}
    cluster: {condition: service_completed_successfully, required: false}
    topics: {condition: service_completed_successfully}

x-connections: &connections
  STREAM_REC_CONFIG: /etc/stream-rec.toml
  STREAM_REC_KAFKA: kafka:19092
  STREAM_REC_REDIS: redis://:${REDIS_PASSWORD:?run python3 deploy/make_env.py}@${REDIS_HOST:-redis}:6379

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 5
  start_period: 5m  # A first start compiles the model, and a later one may load a large one.

services:
  kafka:
    <<: *server
    image: &kafka-image apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    environment:
      CLUSTER_ID: c3RyZWFtLXJlYy1rYWZrYQ  # Any 16 bytes in base64. Not a secret.
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      # A client is sent on to the address that its listener advertises, so containers and the host each need one.
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: ${RETENTION_HOURS:-720}
      KAFKA_LOG_ROLL_HOURS: 24  # Only whole segments expire, so the default would keep events up to a week too long.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The defaults need three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      timeout: 30s

  topics:
    image: *kafka-image
    depends_on:
      kafka: {condition: service_healthy}
    command:
      - bash
      - -ec
      - |
        create() { /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists "$$@"; }
        create --topic stream-rec.events --partitions ${PARTITIONS:-16}
        create --topic stream-rec.events.dead --partitions 1

  redis: &redis
    <<: *server
    image: &redis-image redis:8.2.2
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --auto-aof-rewrite-min-size  # Rows are written over and over, and the default would fork every few seconds.
      - 1gb
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?run python3 deploy/make_env.py}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    stop_grace_period: 1m
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 deploy/make_env.py}
    healthcheck:
      <<: *patience
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]  # Its exit status alone would pass a Redis that is loading.

  # With COMPOSE_PROFILES=cluster and REDIS_HOST=redis-1 in .env, the model lives in these three.
  redis-1: &cluster-node
    <<: *redis
    profiles: [cluster]
    command:
      - sh
      - -ec
      # The image's entry point drops root only for a command that it knows, so it is called again.
      - >-
        exec docker-entrypoint.sh redis-server --cluster-enabled yes --appendonly yes --auto-aof-rewrite-min-size 1gb
        --save '' --maxmemory-policy noeviction --requirepass "$$REDISCLI_AUTH"
    ports: []
    volumes: ["redis-1:/data"]
  redis-2: {<<: *cluster-node, volumes: ["redis-2:/data"]}
  redis-3: {<<: *cluster-node, volumes: ["redis-3:/data"]}

  cluster:
    image: *redis-image
    profiles: [cluster]
    depends_on:
      redis-1: {condition: service_healthy}
      redis-2: {condition: service_healthy}
      redis-3: {condition: service_healthy}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 deploy/make_env.py}
    command:
      - sh
      - -ec
      # Containers may get new addresses, so the nodes are introduced to each other at every `up`.
      - |
        nodes="redis-1:6379 redis-2:6379 redis-3:6379"
        ask() { node=$$1; shift; redis-cli -h "$${node%:*}" -p "$${node#*:}" cluster "$$@"; }
        first=0
        for own in $$nodes; do
          last=$$((first == 10922 ? 16383 : first + 5460))
          ask "$$own" info | grep -q '^cluster_slots_assigned:16384' || ask "$$own" addslotsrange $$first $$last
          first=$$((last + 1))
        done
        for own in $$nodes; do
          for other in $$nodes; do ask "$$own" meet "$$(getent ahostsv4 "$${other%:*}" | awk '{print $$1; exit}')" "$${other#*:}"; done
        done
        for own in $$nodes; do until ask "$$own" info | grep -q '^cluster_state:ok'; do sleep 1; done; done

  consumer:
    <<: *stream-rec
    command: [consume]
    deploy:
      replicas: ${CONSUMERS:-2}
    environment:
      <<: *connections
      STREAM_REC_METRICS_HOST: 0.0.0.0
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9108/metrics').read()"]

  service:
    <<: *stream-rec
    command: [serve]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *connections
      STREAM_REC_HOST: 0.0.0.0
      STREAM_REC_ADMIN_KEYS: ${ADMIN_KEY:?run python3 deploy/make_env.py}
      STREAM_REC_READ_KEYS: ${READ_KEY:?run python3 deploy/make_env.py}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz').read()"]

  prometheus:
    <<: *server
    image: prom/prometheus:v3.13.2
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run python3 deploy/make_env.py}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run python3 deploy/make_env.py}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/stream-rec.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  redis:
  redis-1:
  redis-2:
  redis-3:
  prometheus:
  grafana:
  numba-cache:
