# `docker compose up` serves the demo. `DATA=./my-data docker compose up` serves my-data/images.
# docs/deploy.md has the settings.
name: feature-hallucinator

x-step: &step
  build:
    context: .
    dockerfile: docker/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - state:/state
    - ${DATA:-./docker/no-data}:/data:ro

services:
  extract:
    <<: *step
    command: [step, extract]
    shm_size: 2gb  # On a GPU, decoding processes pass photos through shared memory.
    environment:
      EXTRACT_OPTIONS: ${EXTRACT_OPTIONS:-}

  train:
    <<: *step
    command: [step, train]
    environment:
      TRAIN_OPTIONS: ${TRAIN_OPTIONS:-}
    depends_on:
      extract: {condition: service_completed_successfully}

  serve:
    <<: *step
    command: [step, serve]
    environment:
      HALLUCINATE_API_KEY: ${HALLUCINATE_API_KEY:-}
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    depends_on:
      train: {condition: service_completed_successfully}
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request as u; u.urlopen(f"http://127.0.0.1:{os.getenv('LISTEN_PORT', 8000)}/healthz")
      interval: 10s
      timeout: 5s
      start_period: 120s

volumes:
  state:
