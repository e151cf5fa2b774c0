# One image for Ray's head, its workers and the MLflow server. From the repository's root:
#   docker build -f deploy/Dockerfile -t recbandit:0.1.0 .
FROM python:3.11-slim

# KubeRay's probes call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY constraints.txt ./
# PyPI's torch brings several gigabytes of CUDA, which nothing here uses.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --extra-index-url "$TORCH_INDEX" --constraint constraints.txt torch

COPY pyproject.toml README.md LICENSE ./
COPY envs envs
COPY tuning tuning
COPY platform platform
RUN pip install --no-cache-dir ".[server]" "ray==2.61.0"

RUN useradd --create-home --uid 1000 recbandit
USER 1000
WORKDIR /home/recbandit
# Without this file, a Ray head asks the cloud providers' metadata addresses where it is.
RUN echo '{}' > ray_bootstrap_config.yaml
# With usage stats off, a head still posts a report to say so, unless that has nowhere to go.
ENV RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=""
