FROM python:3.15-slim

COPY pyproject.toml README.md /source/
COPY nbdask /source/nbdask
RUN pip install --no-cache-dir "/source[s3]" bokeh \
    && useradd --create-home --uid 1000 nbdask \
    && install -d -o nbdask -g nbdask /data /kernels

USER nbdask
WORKDIR /data
ENTRYPOINT []
CMD ["nbdask", "--help"]
