# Start one of the two: `docker compose -f docker/compose.yaml up cpu`, or `up cuda`.
name: ttsaccel

x-server: &server
  init: true # so that a stop signal also ends a server that is still loading
  restart: unless-stopped
  stop_grace_period: 2m # to finish the speech in flight
  ports:
    - "127.0.0.1:8000:8000" # set an API key before you publish it more widely
  environment: # each is passed on only if it is set
    - TTSACCEL_API_KEY
    - TTSACCEL_MODEL
    - HF_ENDPOINT # a mirror of the hub. With one, also set HF_HUB_DISABLE_XET=1
    - HF_HUB_DISABLE_XET
  volumes:
    - models:/models
    - voices:/voices

services:
  cpu:
    <<: *server
    profiles: [cpu]
    image: ttsaccel:cpu
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }

  cuda:
    <<: *server
    profiles: [cuda]
    image: ttsaccel:cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    command: ["--device", "cuda"] # an error is better than a silent move to the CPU
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

volumes:
  models:
  voices:
