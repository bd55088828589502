# The speech server. From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t ttsaccel:cpu .
#   docker build -f docker/Dockerfile --target cuda -t ttsaccel:cuda .

FROM python:3.12-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# Downloaded models, compiled kernels and the choice among them share a volume, so that a new container starts quickly.
ENV HF_HOME=/models/huggingface NUMBA_CACHE_DIR=/models/numba TRITON_CACHE_DIR=/models/triton
ENV TTSACCEL_CACHE=/models/ttsaccel
RUN useradd --create-home --uid 1000 ttsaccel && install -d -o ttsaccel -g ttsaccel /models /voices
COPY constraints.txt /src/
VOLUME ["/models", "/voices"]
EXPOSE 8000
# The start period allows for the first download. It ends at the first check that passes.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30m \
    CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]
WORKDIR /home/ttsaccel
ENTRYPOINT ["ttsaccel", "serve", "--host", "0.0.0.0", "--voices", "/voices"]

FROM base AS cuda
# Triton builds its kernel launcher with a C compiler. torch's wheel brings the CUDA libraries.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install -c /src/constraints.txt torch
COPY pyproject.toml README.md LICENSE /src/
COPY ttsaccel /src/ttsaccel
RUN pip install -c /src/constraints.txt "/src[server,ja]"
USER 1000

FROM base AS cpu
# That index lacks the pinned versions of torch's dependencies, so the next install brings them.
RUN pip install -c /src/constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch
COPY pyproject.toml README.md LICENSE /src/
COPY ttsaccel /src/ttsaccel
RUN pip install -c /src/constraints.txt "/src[server,ja]"
USER 1000
