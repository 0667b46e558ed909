# A worker on top of an image that has CUDA torch for the board's JetPack. See compose.yaml here.
ARG BASE
FROM $BASE

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*

# NVIDIA's images pin every package through PIP_CONSTRAINT. Only torch and NumPy need to be held.
RUN --mount=target=/src PIP_CONSTRAINT= PIP_NO_CACHE_DIR=1 \
    python3 /src/deploy/jetson/environment.py /opt/gapfarm "/src[worker]"

# A base image's PYTHONPATH would bring its other packages back in.
ENV PATH=/opt/gapfarm/bin:$PATH PYTHONPATH= GAPFARM_HOME=/var/lib/gapfarm PYTHONUNBUFFERED=1
RUN useradd --system --create-home --home-dir "$GAPFARM_HOME" --groups video gapfarm
USER gapfarm
WORKDIR $GAPFARM_HOME
ENTRYPOINT ["gapfarm"]
CMD ["worker"]
