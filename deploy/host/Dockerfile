# The planner, and a CPU worker. compose.yaml builds both from the repository's root.
FROM python:3.12-slim-bookworm AS base
ENV GAPFARM_HOME=/var/lib/gapfarm PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --system --create-home --home-dir "$GAPFARM_HOME" gapfarm
ENTRYPOINT ["gapfarm"]

FROM base AS serve
RUN --mount=target=/src pip install /src
USER gapfarm
WORKDIR $GAPFARM_HOME
CMD ["serve"]

FROM base AS worker
# PyPI's torch would bring gigabytes of CUDA libraries.
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu
RUN --mount=target=/src pip install "/src[worker]"
USER gapfarm
WORKDIR $GAPFARM_HOME
CMD ["worker", "--device", "cpu"]
