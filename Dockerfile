# `docker build .` gives the agent, which is the last stage. compose.yaml also builds the relay. See docs/install.md.

FROM debian:trixie-slim AS relay
RUN apt-get update \
    && apt-get install -y --no-install-recommends coturn \
    && rm -rf /var/lib/apt/lists/*
USER turnserver
ENTRYPOINT ["turnserver"]

FROM python:3.14-slim-trixie AS packages
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY configs configs
COPY voiceagent voiceagent
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/voiceagent \
    && /opt/voiceagent/bin/pip install -c constraints.txt ".[mcp,otel,webrtc]"

FROM python:3.14-slim-trixie AS agent
# The wheel of llama.cpp does not bring its OpenMP library.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 tini \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 agent \
    && install -d -o agent -g agent /models /calls
COPY --from=packages /opt/voiceagent /opt/voiceagent
ENV PATH=/opt/voiceagent/bin:$PATH \
    VOICEAGENT_CACHE=/models \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/agent
VOLUME /models
EXPOSE 8000

# Not /ready, which also fails while the models load and whenever every slot is taken.
HEALTHCHECK --start-period=30s --timeout=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]

# Process 1 ignores a signal that it has no handler for, as SIGTERM is while the models download. tini passes it on.
ENTRYPOINT ["tini", "--", "voiceagent"]
CMD ["serve", "--host", "0.0.0.0"]
