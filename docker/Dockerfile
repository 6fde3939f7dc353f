# From the repository's root: docker build -f docker/Dockerfile -t cosim .
FROM python:3.15-slim

# Shared libraries that SUMO's wheels link to and do not bundle.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libatomic1 libexpat1 libgl1 libx11-6 libxext6 libxrender1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY cosim /src/cosim
COPY agents/cosim_agents /src/agents/cosim_agents
COPY scenarios /src/scenarios
RUN pip install --no-cache-dir /src

RUN useradd --create-home cosim
USER cosim
WORKDIR /home/cosim
# A new volume takes its owner from the directory that it is mounted on.
RUN mkdir cache runs
COPY docker/simulate.py ./
ENV COSIM_CACHE=/home/cosim/cache

CMD ["cosim", "--help"]
