# Kafka, Redis, a trainer and a worker on one machine: `docker compose up --build`.
#
#   CLICK_LOGS   the folder of logs that the trainer reads   (./logs)
#   KAFKA_PORT   Kafka's port on the host's loopback         (9092)
#   REDIS_PORT   Redis's port on the host's loopback         (6379)
#
# `docker compose run --rm trainer` trains again, and the running worker picks the version up.
name: nextclick

x-nextclick: &nextclick
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  environment:
    NEXTCLICK_KAFKA: kafka:19092
    NEXTCLICK_REDIS: redis://redis:6379/0
    NEXTCLICK_MODELS: /models

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 2
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 2
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      # While Redis loads its data, the answer is LOADING.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 5s
      start_period: 60s

  trainer:
    <<: *nextclick
    command: [train, /logs, --models, /models]
    volumes:
      - ${CLICK_LOGS:-./logs}:/logs:ro
      - models:/models
      - cache:/home/nextclick/.cache

  worker:
    <<: *nextclick
    command: [worker]
    restart: unless-stopped
    depends_on:
      kafka:
        condition: service_healthy
      redis:
        condition: service_healthy
    volumes:
      - models:/models
      - cache:/home/nextclick/.cache

volumes:
  kafka:
  redis:
  models:
  cache:
