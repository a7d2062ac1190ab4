# From the checkout's root: docker build -f deploy/Dockerfile -t streamfesn .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md /src/
COPY streamfesn /src/streamfesn
RUN python -m venv /opt/streamfesn && /opt/streamfesn/bin/pip install --no-cache-dir "/src[xlsx]"

FROM python:3.11-slim
COPY --from=build /opt/streamfesn /opt/streamfesn
RUN useradd --uid 10001 --user-group --no-create-home streamfesn \
    && install -d -o streamfesn -g streamfesn -m 700 /var/lib/streamfesn /var/cache/streamfesn
ENV PATH=/opt/streamfesn/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/streamfesn \
    STREAMFESN_STATE_DIR=/var/lib/streamfesn \
    STREAMFESN_HTTP=0.0.0.0:9472
USER 10001:10001
# Compiled code suits one kind of processor, so it is made at the first start and not here.
VOLUME /var/lib/streamfesn /var/cache/streamfesn
EXPOSE 9472
# Not /healthz: that fails for a dead broker or Alertmanager too, which no restart mends.
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9472/livez', timeout=10)"]
ENTRYPOINT ["streamfesn"]
CMD ["run"]
