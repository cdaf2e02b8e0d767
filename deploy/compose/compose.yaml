# kreplay with Apache Kafka, Redis, Prometheus, Grafana and the ledger, for a trial on one machine.
# The store is a folder in a volume. The tests validate this file with `docker compose config`, and run the commands
# of kreplay and the ledger as plain processes. It has never been run under Docker.
#
#   docker compose up --build --detach
#   docker compose run --rm feed            # the last event crashes the ledger
#   docker compose exec worker kreplay list
#   docker compose logs worker              # the verdict; Grafana is at http://localhost:3000
name: kreplay

x-kreplay: &kreplay
  build: ../..
  read_only: true
  environment:
    KREPLAY_STORE: /var/lib/kreplay
    KREPLAY_BOOTSTRAP: kafka:9092
    KREPLAY_JOURNAL: redis://redis:6379/0
    KREPLAY_METRICS: 0.0.0.0:9847

x-ledger: &ledger
  build:
    context: ../../examples/ledger
    dockerfile_inline: |
      FROM python:3.12-slim
      RUN pip install --no-cache-dir confluent-kafka
      COPY service.py wallets.py /app/
      WORKDIR /app
      USER 1000:65532
      CMD ["python", "service.py"]

x-after-setup: &after-setup
  tap: {condition: service_completed_successfully}
  topics: {condition: service_completed_successfully}

services:
  ledger:
    <<: *ledger
    environment:
      KAFKA_BOOTSTRAP: kafka:9092
      KREPLAY_SERVICE: ledger
      KREPLAY_SPOOL: /kreplay/var/spool
      PYTHONPATH: /kreplay/tap/boot
    volumes: ["tap:/kreplay/tap:ro", "spool:/kreplay/var"]
    depends_on:
      <<: *after-setup
      sidecar: {condition: service_started}

  tap:
    <<: *kreplay
    user: "0:65532" # new volumes are root's
    command: [tap, /kreplay/tap, --spool=/kreplay/var/spool]
    volumes: ["tap:/kreplay/tap", "spool:/kreplay/var"]

  sidecar:
    <<: *kreplay
    command: [sidecar, --spool=/kreplay/var/spool, --service=ledger, --start-anyway]
    volumes: ["spool:/kreplay/var", "store:/var/lib/kreplay"]
    depends_on: *after-setup

  host:
    <<: *ledger
    command: [python, -I, -S, /kreplay/tap, agent, --socket=/kreplay/host/socket, --, python, service.py]
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    volumes: ["tap:/kreplay/tap:ro", "socket:/kreplay/host"]
    depends_on: *after-setup

  worker:
    <<: *kreplay
    command: [worker, --build=ledger=agent:/kreplay/host/socket, --start-anyway]
    tmpfs: [/tmp]
    volumes: ["socket:/kreplay/host", "store:/var/lib/kreplay"]
    depends_on: [host]

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 5s
      retries: 30

  topics:
    image: apache/kafka:4.0.0
    command:
      - sh
      - -ec
      - >
        for topic in wallet.events kreplay.triggers kreplay.results kreplay.shadows; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic $$topic;
        done
    depends_on:
      kafka: {condition: service_healthy}

  feed:
    image: apache/kafka:4.0.0
    profiles: [manual]
    command:
      - sh
      - -c
      - /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:9092 --topic wallet.events < /events.jsonl
    volumes: ["../../examples/ledger/events.jsonl:/events.jsonl:ro"]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --save, ""]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../helm/kreplay/files/alerts.yaml:/etc/prometheus/kreplay.rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/kreplay.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/kreplay.yaml:ro
      - ../../helm/kreplay/files/dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  tap:
  spool:
  store:
  socket:
    driver_opts: {type: tmpfs, device: tmpfs, o: "gid=65532,mode=0770"}
