# One image runs every service. The base must be Debian or Ubuntu, with Python 3.14 and its venv module.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS dependencies
# WordNet is for the semantic service. tini reaps orphaned render processes, and forwards SIGTERM during start-up.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'tini=0.*' 'wordnet-base=1:3.0-*' 'wordnet-sense-index=1:3.0-*' \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/sketchseek
ENV PATH=/opt/sketchseek/bin:$PATH
COPY constraints.txt pyproject.toml /tmp/
RUN python -c "import sys, tomllib; p = tomllib.load(sys.stdin.buffer)['project']; extras = p['optional-dependencies']; \
        print(*p['dependencies'], *extras['step'], *extras['fbx'], sep='\n')" \
        < /tmp/pyproject.toml > /tmp/requirements.txt \
    && pip install --no-cache-dir --only-binary :all: --constraint /tmp/constraints.txt \
        --requirement /tmp/requirements.txt \
    && rm /tmp/constraints.txt /tmp/pyproject.toml /tmp/requirements.txt

FROM dependencies AS weights
# Only the download's imports are copied, so that a change to any other module does not invalidate this layer.
WORKDIR /source
COPY shared/sketchseek/core/ sketchseek/core/
COPY shared/sketchseek/encoders/checkpoint.py sketchseek/encoders/
RUN mkdir /encoder \
    && HF_HOME=/tmp/hub python -m sketchseek.encoders.checkpoint /encoder \
    && rm -rf /tmp/hub

FROM dependencies AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --build-constraint constraints.txt --wheel-dir /wheel .

FROM dependencies
COPY --from=weights /encoder /opt/encoder
RUN --mount=type=bind,from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --no-deps /wheel/*.whl \
    && useradd --uid 10001 --user-group --create-home sketchseek \
    && install --directory --owner sketchseek --group sketchseek /cache
# The services write only to /cache and /tmp, so the root may be read-only.
ENV SKETCHSEEK_ENCODER=/opt/encoder \
    SKETCHSEEK_CACHE=/cache \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib
USER 10001:10001
WORKDIR /home/sketchseek
EXPOSE 8765
ENTRYPOINT ["tini", "--"]
CMD ["sketchseek", "--help"]
