FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/stream-rec UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
# Dependencies first, so that a change of our code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --extra msk --no-install-project
COPY . .
RUN uv sync --locked --no-dev --extra msk --no-editable

FROM base
RUN useradd --uid 10001 --create-home stream-rec && install --directory --owner stream-rec /var/cache/numba
COPY --from=build /opt/stream-rec /opt/stream-rec
# Numba compiles for the machine's own CPU on first use. A volume on its cache spares every later start that wait.
ENV PATH=/opt/stream-rec/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba
USER 10001
WORKDIR /home/stream-rec
ENTRYPOINT ["stream-rec"]
