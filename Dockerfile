# The receiver. Build with: docker build -t spinwatch .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/spinwatch && /opt/spinwatch/bin/pip install --no-cache-dir '/source[server,postgres,prices]'

FROM python:3.13-slim
COPY --from=build /opt/spinwatch /opt/spinwatch
RUN useradd --uid 10001 spinwatch && install -d -m 700 -o spinwatch /var/lib/spinwatch
USER 10001
# Inside a container, loopback would be out of every sender's reach. So the receiver starts only with
# SPINWATCH_SERVER_TOKEN, or with SPINWATCH_SERVER_ALLOW_ANONYMOUS=true.
ENV PATH=/opt/spinwatch/bin:$PATH \
    SPINWATCH_SERVER_OTLP_HTTP=0.0.0.0:4318 \
    SPINWATCH_SERVER_OTLP_GRPC=0.0.0.0:4317 \
    SPINWATCH_PROMETHEUS_ADDRESS=0.0.0.0:9464 \
    SPINWATCH_STATE_DIR=/var/lib/spinwatch
VOLUME /var/lib/spinwatch
EXPOSE 4317 4318 9464
ENTRYPOINT ["spinwatch"]
CMD ["serve"]
