# ziplake with PostgreSQL as its catalog, SeaweedFS as its S3 and a Kafka broker, for a trial on one machine.
# Only ziplake's port is published, on loopback. docs/guides/operations.md says how to start it.
name: ziplake

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ziplake
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret key for S3}

services:
  ziplake:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: serve --listen 0.0.0.0:8181 --commit-interval 10s --config /etc/ziplake/ziplake.toml --log-format json
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
      ZIPLAKE_CATALOG: postgres://ziplake@postgres/ziplake
      ZIPLAKE_TOKEN: ${ZIPLAKE_TOKEN:?choose a bearer token for the API}
      ZIPLAKE_WAREHOUSE: s3://lake/warehouse
    ports: ["127.0.0.1:8181:8181"]
    volumes: ["./ziplake.toml:/etc/ziplake/ziplake.toml:ro", "cache:/var/cache/ziplake"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8181/readyz"]
      interval: 10s
    depends_on:
      bucket: { condition: service_completed_successfully }
      kafka: { condition: service_started }
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ziplake
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["catalog:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP: while it sets itself up, the image runs a server on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ziplake]
      interval: 5s
      retries: 24

  s3:
    image: chrislusf/seaweedfs:4.18
    command: >-
      server -s3 -s3.port.iceberg=0 -dir=/data -ip=s3 -ip.bind=0.0.0.0
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=100
    environment: *s3-keys
    volumes: ["objects:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 24

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c]
    command:
      - |
        run() { echo "$$1" | weed shell -master=s3:9333; }
        run s3.bucket.list | grep -qw lake || run 's3.bucket.create -name lake'
    depends_on:
      s3: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
    volumes: ["topics:/var/lib/kafka/data"]
    restart: unless-stopped

volumes:
  cache:
  catalog:
  objects:
  topics:
