# All of nextclick on one machine: `docker compose up --build --wait`. See docs/deploying.md.
#
# A file named .env beside this one may hold NEXTCLICK_* settings, and these:
#
#   API_PORT     the API's and the console's port on the host's loopback   (8000)
#   KAFKA_PORT   Kafka's port on the host's loopback                       (9092)
#   REDIS_PORT   Redis's port on the host's loopback                       (6379)
#   KERNEL_CPU   the oldest processor to run on                            (x86-64-v3, or any arm64)
name: nextclick

x-nextclick: &nextclick
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args: [KERNEL_CPU]
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  environment:
    NEXTCLICK_KAFKA: kafka:19092
    NEXTCLICK_REDIS: redis://redis:6379/0
    NEXTCLICK_MODELS: /models
    NEXTCLICK_ARCHIVE: /archive
    NEXTCLICK_HOST: 0.0.0.0
    NEXTCLICK_PORT: 8000
  depends_on:
    kafka:
      condition: service_healthy
    redis:
      condition: service_healthy
  healthcheck:
    # The image has no curl, and urllib would go through a proxy.
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, os, sys
        service = http.client.HTTPConnection("127.0.0.1", int(os.environ["NEXTCLICK_PORT"]))
        service.request("GET", "/readyz")
        answer = service.getresponse()
        print(answer.read().decode())
        sys.exit(answer.status != 200)
    interval: 10s
    timeout: 5s
    start_period: 120s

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

  worker:
    <<: *nextclick
    command: [worker]
    volumes:
      - models:/models

  api:
    <<: *nextclick
    # With neither an admin nor a read token set, it makes the first: `docker compose exec api cat /token/admin`.
    entrypoint:
      - sh
      - -ec
      - |
        if [ -z "$$NEXTCLICK_ADMIN_TOKEN$$NEXTCLICK_READ_TOKEN" ]; then
          [ -s /token/admin ] || (umask 077; python -c "import secrets; print(secrets.token_hex())" > /token/admin)
          export NEXTCLICK_ADMIN_TOKEN="$$(cat /token/admin)"
        fi
        exec nextclick "$$@"
      - sh
    command: [serve]
    ports:
      - 127.0.0.1:${API_PORT:-8000}:8000
    volumes:
      - models:/models
      - token:/token

  archiver:
    <<: *nextclick
    command: [archive]
    volumes:
      - archive:/archive

  trainer:
    <<: *nextclick
    command: [train, --every, 6h]
    volumes:
      - archive:/archive
      - models:/models

volumes:
  kafka:
  redis:
  archive:
  models:
  token:
