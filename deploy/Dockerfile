# Build from the repository's root: `docker build -f deploy/Dockerfile -t nextclick .`
FROM python:3.12 AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/nextclick \
    && /opt/nextclick/bin/pip install --no-cache-dir --constraint constraints.txt .

# KERNEL_CPU is the oldest processor that the image runs on, by its name in LLVM.
FROM python:3.12-slim AS base-amd64
ARG KERNEL_CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$KERNEL_CPU

FROM python:3.12-slim AS base-arm64
ARG KERNEL_CPU=generic
ENV NUMBA_CPU_NAME=$KERNEL_CPU

FROM base-$TARGETARCH
# A new volume takes the owner of the folder it covers.
RUN useradd --create-home --uid 1000 nextclick \
    && install -d -o nextclick -g nextclick /models /archive /token
COPY --from=build /opt/nextclick /opt/nextclick
# Unless both the name and the features are fixed, numba compiles again on any other processor.
ENV PATH=/opt/nextclick/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CPU_FEATURES="" \
    XDG_CACHE_HOME=/opt/nextclick/cache \
    NEXTCLICK_MODELS=/models \
    NEXTCLICK_ARCHIVE=/archive
RUN nextclick compile
USER 1000:1000
WORKDIR /home/nextclick
ENTRYPOINT ["nextclick"]
CMD ["worker"]
