# Build from the repository's root: `docker build -f deploy/Dockerfile .`
FROM python:3.12 AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/nextclick \
    && /opt/nextclick/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
# Numba's OpenMP threading layer needs libgomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder it covers. Compiled kernels are kept in .cache.
RUN useradd --create-home --uid 1000 nextclick \
    && install -d -o nextclick -g nextclick /models /home/nextclick/.cache
COPY --from=build /opt/nextclick /opt/nextclick
ENV PATH=/opt/nextclick/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NEXTCLICK_MODELS=/models
USER 1000:1000
WORKDIR /home/nextclick
ENTRYPOINT ["nextclick"]
CMD ["worker"]
