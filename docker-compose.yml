# A trial on one machine: `docker compose up --build`, then http://localhost:8000/console.
# The default key and password are public, so the one published port is on loopback.
name: devicegate

x-image: &image
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway:
    <<: *image
    ports: ["127.0.0.1:8000:8000"]
    environment:
      DEVICEGATE_DATABASE_URL: postgresql://devicegate:${POSTGRES_PASSWORD:-devicegate}@postgres/devicegate
      SIMULATOR_URL: http://simulator:30080
      TRIAL_KEY: ${TRIAL_KEY:-trial-key-for-this-machine-only}
    volumes:
      - ./deploy/helm/devicegate/files/trial.yaml:/etc/devicegate/devicegate.yaml:ro
    depends_on:
      postgres: {condition: service_healthy}
      simulator: {condition: service_started}
    # The 25 s drain, a request still under way, its `finally` requests, and time to record them.
    stop_grace_period: 50s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 5s
      start_period: 30s

  simulator:
    <<: *image
    command: [simulate, --host, 0.0.0.0, --port, "30080"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: devicegate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-devicegate}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, devicegate]
      interval: 2s
      retries: 30

volumes:
  postgres:
